"""How long one step of the loop can take, whatever is pending: `uv run python -m benchmarks.steps [PART]`.

The engine runs alone, on 5,000 nodes with 20,000 running pods. Times are CPU times, with the garbage collector set as
in a worker. A step is any one call that the loop makes: a cycle or a slice, a watch event, a report or a new policy.
"""

import argparse
import gc
import itertools
import statistics
import time

from benchmarks.engine import Bench
from benchmarks.workloads import SMALL, fleet
from scheduler_core.objects.affinity import PREFERRED, REQUIRED
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.loading import load_policy
from scheduler_core.worker.garbage import tune_garbage_collector
from tests.builders import container, decode, manifest, named, node_affinity, pod, pod_term, requirement, spread
from tests.storage_builders import claim, csi_node, mounts, volume

NODES, RUNNING = 5000, 20_000
LIMIT_MS = 50
STEPS_A_REPORT = 300  # A worker reports four times a second.


def full_cluster():
    """Each node has 400m of cpu left."""
    running = (
        pod(
            f"r{n}",
            {"app": f"old-{n % 100}", "tier": "all", "id": str(n)},
            requests={"cpu": "900m"},
            on=f"n{n % NODES}",
        )
        for n in range(RUNNING)
    )
    bench = Bench([*fleet(NODES), *running], "default")
    gc.collect()
    return bench


def terms(count, kind, strength=REQUIRED, key=ZONE, selector=lambda n: {"matchLabels": {"app": f"absent-{n}"}}):
    written = [{"topologyKey": key, "labelSelector": selector(n)} for n in range(count)]
    return {
        kind: {strength: written if strength == REQUIRED else [{"weight": 1, "podAffinityTerm": t} for t in written]}
    }


def all_but(number):
    return {"matchExpressions": [requirement("id", "NotIn", str(number))]}


def urgent(count, labels=None, cpu="3", **spec):
    return [pod(f"p{n}", labels, requests={"cpu": cpu}, priority=9, **spec) for n in range(count)]


def hard_cases():
    quorum, guard = {"app": "quorum"}, {"selector": {"matchLabels": {"tier": "all"}}}
    apart = {"podAntiAffinity": {REQUIRED: [pod_term(quorum, ZONE)]}}
    budget = manifest("PodDisruptionBudget", "guard", spec=guard)
    ports = [{"containerPort": port, "hostPort": port} for port in range(1, 2001)]
    disks = [f"disk-{n}" for n in range(500)]
    storage = [obj for name in disks for obj in (volume(name, zone="a", claim=name), claim(name, volume=name))]
    yield "10,000 pods that lack room", [pod(f"p{n}", requests={"cpu": f"{1000 + n % 2000}m"}) for n in range(10_000)]
    yield "50 replicas, one to a zone, with a priority", urgent(50, quorum, "10m", affinity=apart)
    yield "200 preemptors", urgent(200)
    yield (
        "30 preemptors, spread, against a budget",
        [
            budget,
            *urgent(30, quorum, topologySpreadConstraints=[spread(quorum, ZONE)]),
        ],
    )
    yield "5,000 affinity terms", urgent(1, affinity=terms(5000, "podAffinity"))
    yield "5,000 anti-affinity terms, preempting", urgent(1, affinity=terms(5000, "podAntiAffinity"))
    yield "5,000 preferred terms", urgent(1, cpu="10m", affinity=terms(5000, "podAffinity", PREFERRED))
    yield (
        "30 terms that each match every pod",
        urgent(1, affinity=terms(30, "podAntiAffinity", key=HOSTNAME, selector=all_but)),
    )
    yield "8 such terms", urgent(1, affinity=terms(8, "podAntiAffinity", key=HOSTNAME, selector=all_but))
    yield "2,000 node affinity terms", urgent(1, affinity=node_affinity(*(named(f"n{n}") for n in range(2000))))
    yield (
        "50 spread constraints",
        urgent(1, topologySpreadConstraints=[spread({}, ZONE) | {"labelSelector": all_but(n)} for n in range(50)]),
    )
    yield "2,000 host ports", urgent(3, containers=[container({"cpu": "3"}, ports=ports)])
    yield (
        "500 claims",
        [
            *(csi_node(f"n{n}", limit=600) for n in range(NODES)),
            *storage,
            *urgent(1, volumes=mounts(*disks)),
        ],
    )


class Stopwatch:
    def __init__(self):
        self.longest, self.total = 0.0, 0.0

    def __call__(self, step, *arguments):
        start = time.process_time()
        result = step(*arguments)
        self.longest, self.total = max(self.longest, spent := time.process_time() - start), self.total + spent
        return result

    def settle(self, bench):
        for steps in itertools.count(1):
            if not self(bench.scheduler.step):
                break
            self(bench.api.answer)
            if steps % STEPS_A_REPORT == 0:
                self(bench.scheduler.report)
        while not self(bench.scheduler.report).caught_up:
            pass


def longest():
    bench, worst = full_cluster(), 0
    scheduler = bench.scheduler
    print(f"{'Pending':50}longest step    in all")
    for name, manifests in hard_cases():
        watch, objects = Stopwatch(), list(map(decode, manifests))
        for obj in objects:
            watch(scheduler.apply, obj)
        watch.settle(bench)
        bench.skipped += 11
        watch(scheduler.apply, extra := decode(fleet(NODES + 1)[-1] | {"spec": {"unschedulable": True}}))
        watch.settle(bench)
        watch(scheduler.set_policy, load_policy("default"), 2)
        watch.settle(bench)
        relist = scheduler.replace(Pod, scheduler.cluster.all_of(Pod))
        while watch(next, relist, True) is None:
            pass
        for obj in (*objects, extra):
            watch(scheduler.remove, obj)
        watch.settle(bench)
        print(f"{name:50}{watch.longest * 1000:9.1f} ms {watch.total:7.2f} s", flush=True)
        worst = max(worst, watch.longest * 1000)
    (watch := Stopwatch())(gc.collect)
    print(f"The garbage collector's sweep, which is no step of the loop: {watch.total * 1000:.0f} ms")
    return worst <= LIMIT_MS


def nominations():
    bench, even, ratios = full_cluster(), {"app": "even"}, []
    nominated = [
        pod(f"h{n}", even, requests=SMALL, priority=n, schedulerName="other", status={"nominatedNodeName": f"n{n}"})
        for n in range(500)
    ]
    for name, spec in ("plain", {}), ("hard spread", {"topologySpreadConstraints": [spread(even, ZONE)]}):
        times = {0: [], 500: []}
        for count in (0, 500) * 3:
            bench.apply(nominated[:count])
            pods = [pod(f"p{n}", even, requests={"cpu": "10m"}, **spec) for n in range(500)]
            times[count].append(bench.microseconds_a_cycle(pods))
            for obj in map(decode, pods + nominated[:count]):
                bench.scheduler.remove(obj)
            bench.drain()
        none, many = map(statistics.median, times.values())
        ratios.append(many / none)
        print(f"A {name} pod: {none:.0f} µs, and {many:.0f} µs beside 500 nominations ({many / none:.2f}×)")
    return max(ratios) <= 2


def affinity():
    bench, linear = full_cluster(), True
    for kind, strength in ("podAffinity", REQUIRED), ("podAntiAffinity", REQUIRED), ("podAffinity", PREFERRED):
        times = []
        for count in (50, 500, 5000):
            watch, subject = Stopwatch(), decode(pod("p", affinity=terms(count, kind, strength)))
            watch(bench.scheduler.apply, subject)
            watch.settle(bench)
            times.append(watch.total)
            bench.scheduler.remove(subject)
        linear &= times[1] <= 10 * times[0] and times[2] <= 10 * times[1]
        print(
            f"{kind}, {strength.partition('During')[0]}, 50 / 500 / 5,000 terms:",
            " / ".join(f"{t * 1000:.0f}" for t in times),
            "ms",
        )
    return linear


if __name__ == "__main__":
    parts = {part.__name__: part for part in (longest, nominations, affinity)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    tune_garbage_collector()
    held = [parts[name]() for name in ([chosen] if chosen else parts)]
    raise SystemExit(not all(held))
