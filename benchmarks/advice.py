"""Fixes, and a what-if's cost to the loop: `uv run python -m benchmarks.advice [PART] [--nodes N]`."""

import argparse
import itertools
import socket
import statistics
import threading
import time
from contextlib import nullcontext, suppress

from benchmarks.engine import Bench
from benchmarks.workloads import SMALL
from scheduler_core.advice.adviser import Adviser
from scheduler_core.advice.backlog import rank_changes
from scheduler_core.advice.replica import Replica
from scheduler_core.advice.what_if.forecasting import simulate
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.files.dump import Dump
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.policy.loading import load_policy
from scheduler_core.simulation.pace import unhurried
from scheduler_core.worker.garbage import tune_garbage_collector
from scheduler_core.worker.questions.cpu_throttle import CpuThrottle, OutOfTime
from tests.advising import deployment
from tests.builders import GPU, decode, node, owned_by, pod, pod_term, service, spread

POLICY = load_policy("default")
PODS_A_NODE = 6
PODS_AN_APP = 50
REFUSED = {
    "too large": {"requests": {"cpu": "6", "memory": "20Gi"}},
    "a misspelt label": {"nodeSelector": {"pool": "pol-3"}},
    "a misspelt node": {"nodeSelector": {HOSTNAME: "n_17"}},
    "an unknown resource": {"requests": {GPU: "1"}},
    "everything at once": {
        "requests": {"cpu": "3950m"},
        "nodeSelector": {"pool": "pool-0", "disk": "nvme"},
        "affinity": {"podAffinity": {REQUIRED: [pod_term({"app": "absent"})]}},
        "topologySpreadConstraints": [spread({"app": "app-0"}, "rack")],
    },
}


def cluster(nodes, cpu="100m"):
    """Three zones, 40 pools of which some are tainted, and applications of 50 pods, each with a Service."""
    manifests = []
    for index in range(nodes):
        taints = [{"key": f"team-{index % 40}", "effect": "NoSchedule"}] if index % 40 < 5 else []
        labels = {ZONE: "abc"[index % 3], "pool": f"pool-{index % 40}"}
        manifests.append(node(f"n{index}", labels, taints=taints, unschedulable=index % 500 == 7))
    for index in range(nodes * PODS_A_NODE):
        labels = {"app": (app := f"app-{index // PODS_AN_APP}")}
        manifests += [] if index % PODS_AN_APP else [service(app, labels)]
        spec = {"requests": SMALL | {"cpu": cpu}, "on": f"n{index % nodes}", "meta": owned_by("ReplicaSet", app)}
        manifests.append(pod(f"r{index}", labels, **spec))
    return [decode(manifest) for manifest in manifests]


def timed(work):
    """In CPU time, which for one thread that never waits is the time on an idle machine."""
    start = time.process_time()
    return work(), time.process_time() - start


def fixes(nodes):
    pods = [decode(pod(f"p{index}", **spec)) for index, spec in enumerate(REFUSED.values())]
    objects, replica = cluster(nodes) + pods, Replica(POLICY)
    _, seconds = timed(lambda: replica.follow(objects, 0, unhurried))
    print(f"{seconds:6.2f} s  to copy {len(objects):,} objects, which a worker does once")

    def advise(subject):
        replica.follow(objects, 0, unhurried)
        return Adviser(replica.cluster, POLICY).advise(subject)

    for name, subject in zip(REFUSED, pods, strict=True):
        advice, seconds = timed(lambda subject=subject: advise(subject))
        print(f"{seconds:6.2f} s  for {len(advice.fixes)} fixes: {name}")
    backlog, seconds = timed(lambda: rank_changes(replica.cluster, POLICY))
    print(f"{seconds:6.2f} s  to rank {len(backlog.changes)} changes for all {backlog.refused}")


def workloads(nodes):
    """Each node has 400m of cpu left, and a Deployment of 50 is stuck there."""
    base, apart = cluster(nodes, "600m"), {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}}
    pool = {"nodeSelector": {"pool": "pool-9"}}

    def web(count, cpu, revision="v1", on=lambda index: None, **spec):
        labels, meta = {"app": "web", "pod-template-hash": revision}, owned_by("ReplicaSet", f"web-{revision}")
        return [
            pod(f"web-{revision}-{n}", labels, requests={"cpu": cpu}, on=on(n), meta=meta, **spec) for n in range(count)
        ]

    spare = [node(f"spare-{index}", {"pool": "spare"}) for index in range(PODS_AN_APP)]
    on_spare = apart | {"nodeSelector": {"pool": "spare"}}
    rollout = deployment("web", PODS_AN_APP, **on_spare)
    rollout["metadata"]["uid"] = "web"
    rollout["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    old = web(PODS_AN_APP, "1", "v0", lambda index: f"spare-{index}", **on_spare)
    cases = {
        "50 replicas are too large": web(PODS_AN_APP, "900m", **pool),
        "a rollout of 50 waits for itself": [*spare, rollout, *old, *web(1, "1", **on_spare)],
        "3 replicas need moves": [*spare[:3], *web(3, "1500m", **pool)],
    }
    replica = Replica(POLICY)
    for name, manifests in cases.items():
        objects = base + [decode(manifest) for manifest in manifests]
        replica.follow(objects, 0, unhurried)
        subject = replica.cluster.pending_pods()[0]
        advice, seconds = timed(lambda subject=subject: Adviser(replica.cluster, POLICY).advise(subject))
        print(f"{seconds:6.2f} s  for {len(advice.fixes)} fixes: {name}. The first: {advice.fixes[0].summary}")


def share(nodes):
    """The loop places pods without pause, and gives up the GIL at a socket for each, as it does for a bind."""
    objects, bench, names = cluster(nodes), Bench([], "default"), itertools.count()
    for obj in objects:
        bench.scheduler.apply(obj)
    sender, receiver = socket.socketpair()

    def rate(tasks, paced, seconds=3):
        def task():
            def pace(stage, done):
                if time.monotonic() > end:
                    raise OutOfTime
                throttle(stage, done)

            with suppress(OutOfTime), CpuThrottle(unhurried) if paced else nullcontext(unhurried) as throttle:
                while True:
                    simulate(Dump(objects, set()), POLICY, Scenario(lose=("a",)), 0, pace=pace)

        threads, end, placed = [threading.Thread(target=task) for _ in range(tasks)], time.monotonic() + seconds, 0
        for thread in threads:
            thread.start()
        while time.monotonic() < end:
            bench.scheduler.apply(made := decode(pod(f"p{next(names)}", requests=SMALL)))
            placed += bench.drain()
            sender.send(b"bind")
            receiver.recv(4)
            bench.scheduler.remove(made)
        for thread in threads:
            thread.join()
        return placed / seconds

    for label, *load in (("one what-if", 1, True), ("two", 2, True), ("one that never yields", 1, False)):
        kept = statistics.median(rate(*load, seconds=6) / rate(0, False) for _ in range(3))
        print(f"{kept:6.0%}  of its rate is what the loop keeps beside {label}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fixes, workloads, share)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--nodes", type=int, default=5000)
    options = parser.parse_args()
    tune_garbage_collector()
    for name in [options.part] if options.part else parts:
        parts[name](options.nodes)
