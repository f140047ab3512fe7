"""What ten open dashboards cost a burst of binds: `uv run python -m benchmarks.dashboards`.

Each refreshes as a browser does while hints keep coming: twice a second at most, and with the rest that it is told.
"""

import contextlib
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.race import lap, start_berth
from benchmarks.workloads import replicas

PAGES = ("/", "/pods/", "/nodes/", "/decisions/", "/status-updates/") * 2
GAP_SECONDS = 0.5
RUNS = 3


def look(berth, path, cookie, closed):
    while not closed.is_set():
        due = time.monotonic() + GAP_SECONDS
        response = berth.request(path, headers={"Cookie": cookie, "Berth-Refresh": "1"})
        assert response.status == 200
        closed.wait(max(due - time.monotonic(), float(response.headers.get("Berth-Rest", 0))))


@contextlib.contextmanager
def start_watched(plane):
    """The Lease is held for a while, so that every dashboard is open before the first bind."""
    spec = {"holderIdentity": "the benchmark", "leaseDurationSeconds": 15}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec}
    plane.create(lease | {"metadata": {"name": "berth", "namespace": "kube-system"}})
    with start_berth(plane) as berth, ThreadPoolExecutor(len(PAGES)) as threads:
        cookie, closed = berth.wait_until_ready().log_in(), threading.Event()
        viewers = [threads.submit(look, berth, path, cookie, closed) for path in PAGES]
        try:
            yield berth
        finally:
            closed.set()
        for viewer in viewers:
            viewer.result()


if __name__ == "__main__":
    rates = {start_berth: [], start_watched: []}
    for start in list(rates) * RUNS:
        rates[start].append(lap(start, *replicas(5000, 5000), progress=lambda _: None).pods_a_second)
        print(f"{start.__name__}: {rates[start][-1]:.0f} pods a second", flush=True)
    alone, watched = map(statistics.median, rates.values())
    print(f"{alone:.0f} pods a second alone, and {watched:.0f} with ten dashboards: {1 - watched / alone:.0%} fewer")
