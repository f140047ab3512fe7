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

PAGES = ("/", "/pods/", "/nodes/", "/decisions/", "/status-updates/") * 2
RUNS = 5


def look(berth, path, cookie, closed):
    with berth.websocket(cookie) as socket:
        while not closed.is_set():
            if socket.recv() != "waiting":
                berth.page(path, cookie)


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
    rates = {(): [], PAGES: []}
    for pages in list(rates) * RUNS:
        done = lap(partial(start_watched, pages=pages), *replicas(5000, 5000), progress=lambda _: None)
        print(f"{len(pages):2} pages: {done.pods_a_second:.0f} pods a second", flush=True)
        rates[pages].append(done.pods_a_second)
    alone, watched = map(statistics.median, rates.values())
    print(f"{alone:.0f} pods a second alone, and {watched:.0f} with ten dashboards: {watched / alone - 1:+.0%}")
