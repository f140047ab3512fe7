"""What gangs cost the engine at 5,000 nodes: `uv run python -m benchmarks.gangs [large|waiting]`.

Times are CPU times. It fails if a gang of 1,000 that needs no eviction takes over a second, if a step takes over 50 ms,
or if 200 waiting gangs slow an ordinary pod's bind by more than a tenth.
"""

import argparse
import gc
import statistics
import time

from benchmarks.engine import Bench
from benchmarks.steps import LIMIT_MS, NODES, Stopwatch
from scheduler_core.worker.garbage import tune_garbage_collector
from tests.builders import decode, pod
from tests.gang_builders import RACK, REQUIRED_TOPOLOGY, gang, gpu_nodes, gpu_pod

MEMBERS, WAITING_GANGS, ORDINARY_PODS = 1000, 200, 500


def cluster_with_free_nodes(free):
    running = (gpu_pod(f"r{n}", on=f"node-{n}") for n in range(free, NODES))
    bench = Bench([*gpu_nodes(NODES, per_rack=250), *running], "default")
    gc.collect()
    return bench


def large():
    bench, held = cluster_with_free_nodes(MEMBERS), True
    cluster = bench.scheduler.cluster
    cases = {
        "fits": gang("a", MEMBERS),
        "fits within one rack": gang("b", MEMBERS, gpus=2, annotations={REQUIRED_TOPOLOGY: RACK}),
        "lacks room for its last member": gang("c", MEMBERS + 1),
        "evicts 1,000 pods": gang("d", MEMBERS, priority=1),
    }
    print(f"{'A gang of 1,000 that':36}  in all  longest step  reserved  nominated")
    for name, manifests in cases.items():
        if evicts := name.startswith("evicts"):
            bench.apply(gpu_pod(f"r{n}", on=f"node-{n}") for n in range(MEMBERS))
        watch, members = Stopwatch(), list(map(decode, manifests))
        for member in members:
            watch(bench.scheduler.apply, member)
        watch.settle(bench)
        counts = f"{len(cluster.reserved):9} {len(cluster.nominated):10}"
        print(f"{name:36}{watch.total:6.2f} s {watch.longest * 1000:10.1f} ms {counts}", flush=True)
        held &= watch.longest * 1000 <= LIMIT_MS and (evicts or watch.total < 1)
        for member in members:
            bench.scheduler.remove(member)
        bench.drain()
    return held


def waiting():
    """Two clusters take turns, so that a busy machine slows both alike."""
    benches = [cluster_with_free_nodes(4), cluster_with_free_nodes(4)]
    benches[1].apply(member for n in range(WAITING_GANGS) for member in gang(f"g{n}", 8))
    benches[1].drain()
    times = [[], []]
    for _ in range(15):
        for bench, spent in zip(benches, times, strict=True):
            pods = [decode(pod(f"p{n}")) for n in range(ORDINARY_PODS)]
            start = time.process_time()
            for each in pods:
                bench.scheduler.apply(each)
            bench.drain()
            spent.append((time.process_time() - start) / ORDINARY_PODS * 1e6)
            for each in pods:
                bench.scheduler.remove(each)
            bench.drain()
    alone, beside = map(statistics.median, times)
    print(f"An ordinary pod: {alone:.0f} µs, and {beside:.0f} µs beside 200 waiting gangs ({beside / alone:.2f}×)")
    return beside <= 1.1 * alone


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, waiting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    tune_garbage_collector()
    held = [parts[name]() for name in ([chosen] if chosen else parts)]
    raise SystemExit(not all(held))
