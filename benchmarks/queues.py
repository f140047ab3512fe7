"""What 1,000 queues add to a burst of pods on 5,000 nodes: `uv run python -m benchmarks.queues`.

Both policies get the same pods, spread over 1,000 namespaces. The CPU time covers each pod's arrival, its cycle, its
report and its bind's return through the watch. The two take turns, and the least of several rounds counts.
"""

import gc
import time

from benchmarks.engine import Bench
from benchmarks.workloads import fleet
from scheduler_core.policy.loading import parse_policy, read_policy
from scheduler_core.worker.garbage import tune_garbage_collector
from tests.builders import decode, pod

NODES, TEAMS, DEPARTMENTS, PODS, ROUNDS = 5000, 980, 20, 4000, 5


def with_queues():
    departments = [{"name": f"department-{n}", "limit": {"cpu": "50000"}} for n in range(DEPARTMENTS)]
    teams = [
        {"name": f"team-{n}", "parent": f"department-{n % DEPARTMENTS}", "namespaces": [f"team-{n}"]}
        | {"weight": 1 + n % 3, "guarantee": {"cpu": "1"}}
        for n in range(TEAMS)
    ]
    document = read_policy("default")
    [profile] = document["profiles"]
    profile["plugins"]["multiPoint"]["enabled"].append({"name": "Queues"})
    profile["pluginConfig"].append({"name": "Queues", "args": {"queues": departments + teams}})
    return parse_policy(document)


def microseconds_a_pod(bench):
    scheduler, requests = bench.scheduler, {"cpu": "500m", "memory": "1Gi"}
    pods = [decode(pod(f"p{n}", requests=requests, meta={"namespace": f"team-{n % TEAMS}"})) for n in range(PODS)]
    gc.collect()
    start = time.process_time()
    for each in pods:
        scheduler.apply(each)
    bench.drain()
    for each in pods:
        scheduler.apply(each.placed_on(scheduler.cluster.reserved[each.uid]))
    bench.drain()
    seconds = time.process_time() - start
    for each in pods:
        scheduler.remove(each)
    bench.drain()
    return seconds / PODS * 1e6


if __name__ == "__main__":
    tune_garbage_collector()
    benches = Bench(fleet(NODES), "default"), Bench(fleet(NODES), "default")
    benches[1].scheduler.set_policy(with_queues(), None)
    rounds = [[microseconds_a_pod(bench) for bench in benches] for _ in range(ROUNDS)]
    without, queued = map(min, zip(*rounds, strict=True))
    print(f"{without:.0f} µs a pod without queues, {queued:.0f} µs with 1,000: {queued / without - 1:+.0%}")
