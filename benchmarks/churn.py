"""A full cluster with a long queue, beside kube-scheduler: `uv run python -m benchmarks.churn`.

Each node holds one pod that fills it. Ten of those end each second, and each time one waiting pod can take the room.
It gives the time from a pod's end to the next bind, and the scheduler's CPU time for each such bind.
"""

import argparse
import signal
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.race import CONTENDERS, bind_times, cpu_seconds, wait_until_quiet
from benchmarks.workloads import fleet
from tests.builders import pod
from tests.support.control_plane import ControlPlane

ENDS = 300
SECONDS_BETWEEN_ENDS = 0.1
REPLICAS = 100  # So many waiting pods are alike.


def measure(start, nodes, pods):
    running = [pod(f"r{index}", requests={"cpu": "4"}, on=f"n{index}") for index in range(nodes)]
    waiting = [pod(f"p{index}", requests={"cpu": "4", "memory": f"{1 + index // REPLICAS}Mi"}) for index in range(pods)]
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        plane.create_all([*fleet(nodes), *running, *waiting])
        with start(plane) as scheduler:
            scheduler.wait_until(lambda: plane.calls("patch", "pods/status"), seconds=600)
            wait_until_quiet(plane)
            before, ends = cpu_seconds(scheduler), []
            for ending in running[: min(ENDS, pods)]:
                ends.append(time.time())
                plane.delete(ending)
                time.sleep(max(ends[-1] + SECONDS_BETWEEN_ENDS - time.time(), 0))
            wait_until_quiet(plane)
            spent = cpu_seconds(scheduler) - before
        waits = [bound - ended for bound, ended in zip(bind_times(plane.calls()), ends, strict=True)]
    return statistics.median(waits), spent / len(ends)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=5000, help="that wait")
    options = parser.parse_args()
    for name, start in CONTENDERS.items():
        wait, cpu = measure(start, options.nodes, options.pods)
        print(f"{name}: {1000 * wait:.0f} ms from an end to the next bind, and {1000 * cpu:.1f} CPU ms for each")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    main()
