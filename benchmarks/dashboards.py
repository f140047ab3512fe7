"""What ten open dashboards cost a burst of binds: `uv run python -m benchmarks.dashboards`.

Each fetches its page whenever its websocket tells it to, as a browser does.
"""

import contextlib
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.race import lap, start_berth
from benchmarks.workloads import replicas
from tests.builders import pod

# The pod fits nowhere and is tried first, so the leader rechecks it throughout the burst.
REFUSED = pod("a-refused-pod", requests={"cpu": "99"})
PAGES = ("/", "/pods/", "/nodes/", "/decisions/", "/status-updates/", "/workloads/", "/queues/")
PAGES += ("/", "/pods/", "/pods/default/a-refused-pod/")
RUNS = 5


def look(berth, path, cookie, closed):
    with berth.websocket(cookie) as socket:
        while not closed.is_set():
            if socket.recv() != "waiting":
                status = berth.request(path, headers={"Cookie": cookie}).status
                assert status in (200, 404), path  # The pod has no page until Berth leads.


@contextlib.contextmanager
def start_watched(plane, pages):
    """The Lease is held for a while, so that Berth has started and every page is open before the first bind."""
    spec = {"holderIdentity": "the benchmark", "leaseDurationSeconds": 8}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec}
    plane.create(lease | {"metadata": {"name": "berth", "namespace": "kube-system"}})
    with start_berth(plane) as berth, ThreadPoolExecutor(len(PAGES)) as threads:
        cookie, closed = berth.wait_until_ready().log_in(), threading.Event()
        viewers = [threads.submit(look, berth, path, cookie, closed) for path in pages]
        try:
            yield berth
        finally:
            closed.set()
        for viewer in viewers:
            viewer.result()


if __name__ == "__main__":
    nodes, pods = replicas(5000, 5000)
    rates = {(): [], PAGES: []}
    for pages in list(rates) * RUNS:
        done = lap(partial(start_watched, pages=pages), [*nodes, REFUSED], pods, progress=lambda _: None)
        print(f"{len(pages):2} pages: {done.pods_a_second:.0f} pods a second", flush=True)
        rates[pages].append(done.pods_a_second)
    alone, watched = map(statistics.median, rates.values())
    print(f"{alone:.0f} pods a second alone, and {watched:.0f} with ten dashboards: {watched / alone - 1:+.0%}")
