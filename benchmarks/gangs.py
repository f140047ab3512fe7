"""What gangs cost the engine at 5,000 nodes: `uv run python -m benchmarks.gangs [large|waiting|many]`.

Times are CPU times. It fails if a gang of 1,000 that needs no eviction takes over a second, if a step takes over 50 ms,
if 200 waiting gangs slow an ordinary pod's bind by more than a tenth, or if a member costs a quarter more among ten
times as many gangs.
"""

import argparse
import gc
import statistics
import time

from benchmarks.engine import Bench
from benchmarks.steps import LIMIT_MS, NODES, Stopwatch
from scheduler_core.policy.loading import parse_policy
from scheduler_core.worker.garbage import tune_garbage_collector
from tests.builders import GPU, decode, pod, spread
from tests.gang_builders import NAME, RACK, REQUIRED_TOPOLOGY, default_policy_with, gang, gpu_nodes, gpu_pod

MEMBERS, WAITING_GANGS, ORDINARY_PODS = 1000, 200, 500


def cluster_with_free_nodes(free):
    running = (gpu_pod(f"r{n}", on=f"node-{n}") for n in range(free, NODES))
    bench = Bench([*gpu_nodes(NODES, per_rack=250), *running], "default")
    gc.collect()
    return bench


def large():
    bench, held = cluster_with_free_nodes(MEMBERS), True
    cluster = bench.scheduler.cluster
    over_racks = spread({NAME: "e"}, RACK)
    cases = {
        "fits": gang("a", MEMBERS),
        "fits within one rack": gang("b", MEMBERS, gpus=2, annotations={REQUIRED_TOPOLOGY: RACK}),
        "lacks room for its last member": gang("c", MEMBERS + 1),
        "evicts 1,000 pods": gang("d", MEMBERS, priority=1),
        "evicts, with a hard spread": gang("e", MEMBERS, priority=1, topologySpreadConstraints=[over_racks]),
        "fits under its queue's limit": gang("f", MEMBERS),
    }
    print(f"{'A gang of 1,000 that':36}  in all  longest step  reserved  nominated")
    for name, manifests in cases.items():
        if evicts := name.startswith("evicts"):
            bench.apply(gpu_pod(f"r{n}", on=f"node-{n}") for n in range(MEMBERS))
        elif "queue" in name:
            for victim in [each for each in cluster.pods.values() if int(each.name[1:]) < MEMBERS]:
                bench.scheduler.remove(victim)
            limited = default_policy_with([{"name": "default", "limit": {GPU: str(8 * NODES)}}])
            bench.scheduler.set_policy(parse_policy(limited), None)
            bench.drain()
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


def many():
    """Gangs of 50 beside as many like pods that are in no gang."""
    spent = {}
    for name, count in (("gangs", 10), ("gangs", 100), ("single pods", 100)):
        bench = cluster_with_free_nodes(NODES)
        members = [each for n in range(count) for each in gang(f"g{n}", 50, gpus=1)]
        pods = [decode(each if name == "gangs" else gpu_pod(each["metadata"]["name"], 1)) for each in members]
        start = time.process_time()
        for each in pods:
            bench.scheduler.apply(each)
        bench.drain()
        spent[name, count] = (time.process_time() - start) / len(pods) * 1e6
        print(f"{len(pods):,} pods as {name}: {spent[name, count]:.0f} µs each", flush=True)
    return spent["gangs", 100] <= 1.25 * spent["gangs", 10]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, waiting, many)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    tune_garbage_collector()
    held = [parts[name]() for name in ([chosen] if chosen else parts)]
    raise SystemExit(not all(held))
