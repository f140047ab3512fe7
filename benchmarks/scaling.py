"""What ten times the size costs: `uv run python -m benchmarks.scaling [WHAT…]`.

The engine runs alone. Each figure is of a process of its own, which takes in a cluster and then decides on every pod.
The time is CPU time, and the memory is what the process grew by. It fails if either grows faster than the size.
"""

import argparse
import multiprocessing
import time

import psutil

from benchmarks.engine import Bench
from benchmarks.workloads import WORKLOADS, fleet
from scheduler_core.worker.garbage import tune_garbage_collector
from tests.builders import decode, pod
from tests.gang_builders import gang, gpu_nodes

ENDS = 100


def nodes(scale):
    cluster, pods = WORKLOADS["services"](500 * scale, 1000)
    return cluster + pods, []


def waiting(scale):
    """The cluster is full, and a hundred of its pods then end one by one."""
    running = [pod(f"r{index}", requests={"cpu": "4"}, on=f"n{index}") for index in range(1000)]
    pods = [pod(f"p{index}", requests={"cpu": "4", "memory": f"{1 + index}Ki"}) for index in range(1000 * scale)]
    return [*fleet(1000), *running, *pods], running[:ENDS]


def gangs(scale):
    """Of each ten gangs, one asks for more than a node has."""
    members = [member for job in range(50 * scale) for member in gang(f"job{job}", 8, 8 if job % 10 else 9)]
    return gpu_nodes(5000) + members, []


def devices(scale):
    cluster, pods = WORKLOADS["devices"](500 * scale, 500)
    return cluster + pods, []


def measure(make, scale):
    manifests, ending = make(scale)
    Bench([*fleet(1), pod("first")], "default")  # So that what any size pays once is left out.
    tune_garbage_collector()
    process = psutil.Process()
    memory, start = process.memory_info().rss, time.process_time()
    bench = Bench(manifests, "default")
    for manifest in ending:
        bench.scheduler.remove(decode(manifest))
        bench.drain()
    return time.process_time() - start, (process.memory_info().rss - memory) / 2**20


def is_linear(make):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (seconds, mib), (more_seconds, more_mib) = (pool.apply(measure, (make, scale)) for scale in (1, 10))
    print(
        f"{make.__name__:8} {seconds:5.2f} s and {mib:3.0f} MiB; ten times as many: {more_seconds:5.2f} s "
        f"({more_seconds / seconds:.1f}×) and {more_mib:3.0f} MiB ({more_mib / mib:.1f}×)"
    )
    return more_seconds <= 10 * seconds and more_mib <= 10 * mib


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nodes, waiting, gangs, devices)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="*", default=list(parts), help=", ".join(parts))
    held = [is_linear(parts[name]) for name in parser.parse_args().what]
    raise SystemExit(not all(held))
