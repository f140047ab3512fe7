"""Times `berth explain` on generated dumps, whose objects are as wordy as kubectl's.

uv run python -m benchmarks.explain [--nodes 5000]

Each dump has ten pods to a node, and one pending pod, unlike any other, to fifty nodes.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

STAMP = "2026-01-02T03:04:05Z"
DIGEST = "sha256:" + "0123456789abcdef" * 4
PODS_PER_NODE = 10
PODS_PER_SERVICE = 50


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def metadata(kind, name, **fields):
    return {"name": name, "uid": f"{kind}-{name}", "resourceVersion": "123456", "creationTimestamp": STAMP, **fields}


def conditions(**statuses):
    return [{"type": kind, "status": status, "lastTransitionTime": STAMP} for kind, status in statuses.items()]


def node(index):
    name = f"node-{index:05}"
    labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": f"zone-{index % 3}"}
    resources = {"cpu": "15890m", "memory": "63Gi", "ephemeral-storage": "95491281146", "pods": "110"}
    images = [
        {"names": [f"registry.example/app-{n}@{DIGEST}", f"registry.example/app-{n}:1"], "sizeBytes": 10**8}
        for n in range(index % 40, index % 40 + 20)
    ]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata("node", name, labels=labels | {"pool": f"pool-{index % 7}"}),
        "spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]} if index % 10 == 9 else {},
        "status": {
            "allocatable": resources,
            "capacity": resources,
            "conditions": conditions(MemoryPressure="False", DiskPressure="False", PIDPressure="False", Ready="True"),
            "images": images,
        },
    }


def pod(app, index, cpu, **spec):
    resources = {"requests": {"cpu": cpu, "memory": "1Gi"}, "limits": {"memory": "2Gi"}}
    token, probe = f"kube-api-access-{index}", {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    container = {
        "name": "main",
        "image": f"registry.example/{app}:1",
        "env": [{"name": f"SETTING_{n}", "value": f"https://{app}.example/{n}"} for n in range(8)],
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "resources": resources,
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    sources = [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "kube-root-ca.crt"}}]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-5d9", "uid": app, "controller": True}
    labels = {"app": app, "pod-template-hash": "5d9"}
    running = {
        "phase": "Running",
        "startTime": STAMP,
        "conditions": conditions(Initialized="True", Ready="True", ContainersReady="True", PodScheduled="True"),
        "containerStatuses": [
            {"name": "main", "imageID": DIGEST, "resources": resources, "state": {"running": {"startedAt": STAMP}}}
        ],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata("pod", f"{app}-5d9-{index}", namespace="shop", labels=labels, ownerReferences=[owner]),
        "spec": {
            "containers": [container],
            "schedulerName": "default-scheduler",
            "tolerations": tolerations,
            "volumes": [{"name": token, "projected": {"sources": sources}}],
            **spec,
        },
        "status": running if "nodeName" in spec else {"phase": "Pending"},
    }


def pending_pod(index):
    """In turn: too large, selecting nothing, wanting a zone to itself, and fitting."""
    term = {"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": {"app": "app-0"}}}
    alone = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cpu, spec = [("12", {}), ("1", {"nodeSelector": {"pool": "none"}}), ("1", {"affinity": alone}), ("1", {})][
        index % 4
    ]
    return pod(f"new-{index}", index, cpu, **spec)


def objects(nodes):
    yield from map(node, range(nodes))
    for index in range(nodes * PODS_PER_NODE):
        app = f"app-{index // PODS_PER_SERVICE}"
        if index % PODS_PER_SERVICE == 0:
            meta = metadata("service", app, namespace="shop")
            yield {"apiVersion": "v1", "kind": "Service", "metadata": meta, "spec": {"selector": {"app": app}}}
        yield pod(app, index, "1", nodeName=f"node-{index % nodes:05}")
    yield from map(pending_pod, range(max(nodes // 50, 1)))


def write_dump(path, nodes):
    """An object at a time, since a child's peak memory starts from this process's."""
    with path.open("w") as file:
        file.write('{"apiVersion": "v1", "items": [')
        for index, obj in enumerate(objects(nodes)):
            file.write((",\n" if index else "\n") + json.dumps(obj, indent=4).replace("\n", "\n        "))
        file.write('], "kind": "List"}\n')


def explain(dump):
    command = [sys.executable, "-m", "berth", "explain", str(dump)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    # As after an installation, Python keeps its bytecode. Otherwise most of a small run is spent compiling NumPy.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(dump.parent / "bytecode")}
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, environment, file_actions=quiet), 0)
    if status:
        sys.exit("berth explain failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="of the largest dump")
    parser.add_argument("--runs", type=int, default=3, help="of which the fastest counts")
    options = parser.parse_args()
    print(f"{'nodes':>6} {'pods':>7} {'file MB':>8} {'seconds':>8} {'CPU s':>6} {'peak MB':>8}")
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump.json")
        for nodes in (5, options.nodes // 10, options.nodes):
            write_dump(dump, nodes)
            costs.append(cost := min(explain(dump) for _ in range(options.runs)))
            sizes = f"{nodes:6} {nodes * PODS_PER_NODE:7} {dump.stat().st_size / 1e6:8.1f}"
            print(f"{sizes} {cost.seconds:8.2f} {cost.cpu_seconds:6.2f} {cost.megabytes:8.0f}", flush=True)
    _, tenth, whole = costs
    time_ratio, memory_ratio = whole.seconds / tenth.seconds, whole.megabytes / tenth.megabytes
    print(f"Ten times the input took {time_ratio:.1f} times the time and {memory_ratio:.1f} times the memory.")


if __name__ == "__main__":
    main()
