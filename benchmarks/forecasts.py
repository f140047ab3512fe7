"""Forecasts and capacity on a large cluster: `uv run python -m benchmarks.forecasts [PART…] [--nodes 5000]`.

Each part runs in a process of its own, on a file in the form of `berth dump`. A node has ten pods: a DaemonSet's, and
nine of Deployments of 50, each with a Service and a budget. A fifth of those spread over the zones by a hard rule.
One zone has 22% of the nodes, and the pool `old` a tenth of them.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks import explain
from berth.explain.reading import spare_the_collector
from scheduler_core.advice.capacity.assessing import assess_capacity, cluster_of
from scheduler_core.advice.what_if.forecasting import simulate
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.files.dump import Dump, encode_dump, read_dump
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import ZONE
from scheduler_core.policy.loading import load_policy
from tests.builders import decode, spread

POLICY = load_policy("default")
REPLICAS, REPLICAS_A_NODE = 50, 9
NOW = 1_800_000_000


def workload(kind, name, app, pod, **spec):
    template = {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}
    spec |= {"selector": {"matchLabels": {"app": app}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": meta(kind, name), "spec": spec}


def meta(kind, name):
    return explain.metadata(kind, name, namespace="shop")


def owned(manifest, kind, name):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def application(number, node_names):
    app, cpu = f"app-{number}", ("250m", "500m", "1", "2")[number % 4]
    spec = {} if number % 5 else {"topologySpreadConstraints": [spread({"app": app}, ZONE, nodeTaintsPolicy="Honor")]}
    model, selector = explain.pod(app, 0, cpu, **spec), {"app": app}
    yield workload("Deployment", app, app, model, replicas=REPLICAS)
    yield owned(workload("ReplicaSet", f"{app}-5d9", app, model, replicas=REPLICAS), "Deployment", app)
    yield {"apiVersion": "v1", "kind": "Service", "metadata": meta("Service", app), "spec": {"selector": selector}}
    yield {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": meta("Budget", app),
        "spec": {"selector": {"matchLabels": selector}, "maxUnavailable": 1},
        "status": {"disruptionsAllowed": 1},
    }
    for index, node_name in enumerate(node_names):
        yield owned(explain.pod(app, index, cpu, nodeName=node_name, **spec), "ReplicaSet", f"{app}-5d9")


def manifests(nodes):
    names = [f"node-{index:05}" for index in range(nodes)]
    for index, name in enumerate(names):
        node = explain.node(index) | {"spec": {}}
        node["metadata"]["labels"] |= {ZONE: "aabbbbccc"[index % 9], "pool": "new" if index % 10 else "old"}
        yield node
        yield owned(explain.pod("agent", index, "100m", nodeName=name), "DaemonSet", "agent")
    yield workload("DaemonSet", "agent", "agent", explain.pod("agent", 0, "100m"))
    yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta("ServiceAccount", "default")}
    for number in range(nodes * REPLICAS_A_NODE // REPLICAS):
        yield from application(number, [names[(number * REPLICAS + index) % nodes] for index in range(REPLICAS)])


def write_dump(path, nodes):
    dump = Dump([decode(msgspec.to_builtins(each)) for each in manifests(nodes)], {kind.__name__ for kind in KINDS})
    with path.open("wb") as file:
        file.writelines(encode_dump(dump))


def forecast(dump, **scenario):
    answer = simulate(dump, POLICY, Scenario(**scenario), NOW)
    return f"{len(answer.placed):,} pods placed, {len(answer.pending):,} pending. {answer.verdict}"


def capacity(dump, try_all=False):
    answer = assess_capacity(cluster_of(dump, POLICY, NOW), POLICY, dump.kinds, try_all=try_all)
    return f"{len(answer.could_go):,} nodes could go, {sum(pool.untried for pool in answer.pools):,} not tried"


PARTS = {
    "zone": lambda dump: forecast(dump, lose=("a",)),
    "upgrade": lambda dump: forecast(dump, upgrade="pool=old"),
    "rebalance": lambda dump: forecast(dump, rebalance=True),
    "capacity": capacity,
    "capacity-all": lambda dump: capacity(dump, try_all=True),
}


def measure(part, path):
    started = time.perf_counter()
    dump = read_dump([path])
    spare_the_collector()
    read = time.perf_counter()
    result = PARTS[part](dump)
    seconds, peak = time.perf_counter() - read, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{part:12} {seconds:5.1f} s after {read - started:.1f} s of reading, {peak} MiB: {result}", flush=True)


def in_own_process(work, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(f"{work.__name__} ended with {process.exitcode}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--nodes", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(write_dump, path := Path(folder, "dump.json"), options.nodes)
        for name in options.parts or PARTS:
            in_own_process(measure, name, path)
