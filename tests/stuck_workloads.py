"""Seeded random workloads that get stuck on a real cluster, and what Berth's first command then does there.

Each seed has a namespace and nodes of its own, which all its pods select. So many seeds share one control plane, and
Berth is shown only the objects of the seed that it is asked about.
"""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from random import Random

from scheduler_core.advice.adviser import Adviser
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import ZONE
from scheduler_core.objects.workloads import WorkloadRef
from tests.advising import DEFAULT, taint
from tests.builders import GPU, container, decode, manifest, node, pod_term, spread

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob")
SEEN = ("Node", "Pod", *WORKLOADS, "LimitRange", "ResourceQuota", "PodDisruptionBudget")
REPLICATED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job", "CronJob")
# Each cause of a wait, and the kinds that it can happen to.
CAUSES = {
    "rollout": ("Deployment", "Deployment", "DaemonSet"),
    "too large": (*WORKLOADS, "Pod"),
    "too many": REPLICATED,
    "misspelt selector": (*REPLICATED, "Pod"),
    "unit": (*WORKLOADS, "Pod"),
    "taint": (*REPLICATED, "Pod"),
    "cordon": (*REPLICATED, "Pod"),
    "anti-affinity": ("Deployment", "Job"),
    "spread": ("Deployment", "StatefulSet", "Job"),
    "fragmented": ("Pod", "Job", "Deployment", "StatefulSet"),
    "quota": ("Deployment", "StatefulSet", "ReplicaSet", "Job"),
}


@dataclass
class Result:
    case: "StuckWorkload"
    was_stuck: bool = False
    summary: str = ""  # Of the first fix that has a command.
    error: str = ""
    whole: bool = False
    lost: list[str] = field(default_factory=list)  # The workloads that end with fewer running pods than they may.

    def __str__(self):
        end = "whole" if self.whole else f"NOT WHOLE {self.error}"
        return f"{self.case.seed} {self.case.kind}, {self.case.cause}: {self.summary or 'no command'}: {end}"


class StuckWorkload:
    """`steps` holds what is created or patched in each round. The cluster comes to rest between rounds."""

    def __init__(self, seed):
        self.seed, self.namespace, self._random = seed, f"seed-{seed}", Random(seed)
        self.cause = list(CAUSES)[seed % len(CAUSES)]
        self.kind = self._random.choice(CAUSES[self.cause])
        self.nodes = [self._node(index) for index in range(self._random.randint(2, 3))]
        self.replicas = 1 if self.kind == "Pod" else self._random.randint(2, 4)
        self.spec = {"containers": [container({"cpu": "200m"})], "nodeSelector": {"seed": self.namespace}}
        self.settings, self.steps = {}, [[], [], []]
        if self.kind == "StatefulSet":
            self.settings["podManagementPolicy"] = self._random.choice(("OrderedReady", "Parallel"))
        getattr(self, "_" + self.cause.replace(" ", "_").replace("-", "_"))()
        if self.kind == "DaemonSet":
            self.replicas = len(self.nodes)
        self.steps[0][:0] = self.nodes
        self.steps[1].append(self._workload(self.kind, "web", self.replicas, self.spec, **self.settings))

    def _node(self, index):
        labels = {"seed": self.namespace, "pool": "general", ZONE: f"{self.namespace}-{index}"}
        return node(f"{self.namespace}-{index}", labels, allocatable={"cpu": self._random.choice("446"), GPU: "4"})

    def _object(self, kind, name, **body):
        return manifest(kind, name, meta={"namespace": self.namespace}, **body)

    def _workload(self, kind, name, replicas, pod_spec, **spec):
        labels = {"app": name}
        if kind == "Pod":
            return self._object(kind, name, labels=labels, spec=pod_spec)
        if kind in ("Job", "CronJob"):
            pod_spec, spec = pod_spec | {"restartPolicy": "Never"}, spec | {"parallelism": replicas}
        else:
            spec["selector"] = labels if kind == "ReplicationController" else {"matchLabels": labels}
            spec |= {} if kind == "DaemonSet" else {"replicas": replicas}
        spec["template"] = {"metadata": {"labels": labels}, "spec": pod_spec}
        if kind == "CronJob":
            spec = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": spec}}
        return self._object(kind, name, spec=spec)

    def _neighbour(self, index, requests):
        """A Deployment of one pod, which prefers that node."""
        wish = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [f"{self.namespace}-{index}"]}]}
        affinity = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": wish}]}
        spec = {"containers": [container(requests)], "nodeSelector": {"seed": self.namespace}}
        self.steps[0].append(
            self._workload("Deployment", f"other-{index}", 1, spec | {"affinity": {"nodeAffinity": affinity}})
        )

    def _ask(self, cpu):
        limits = {"cpu": cpu, "memory": "1Gi"} if self._random.random() < 0.4 else {}
        self.spec["containers"] = [container(resources={"requests": {"cpu": cpu, "memory": "1Gi"}, "limits": limits})]

    def _rollout(self):
        self.replicas, obstacle = len(self.nodes), self._random.choice(("room", "anti-affinity", "port"))
        if obstacle == "room":
            self._ask("3500m")
        elif obstacle == "port":
            self.spec["containers"] = [container(ports=[{"containerPort": 443, "hostPort": 443}])]
        else:
            self._anti_affinity(extra=0)
        strategy = "updateStrategy" if self.kind == "DaemonSet" else "strategy"
        self.settings[strategy] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        release = {"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}}
        self.steps[2].append((self._object(self.kind, "web"), release))

    def _too_large(self):
        self._ask(self._random.choice(("6500m", "7", "9")))
        if self._random.random() < 0.5:
            self._neighbour(0, {"cpu": "700m"})

    def _too_many(self):
        self.replicas = len(self.nodes) + self._random.randint(1, 2)
        self._ask("3500m")
        if self._random.random() < 0.5:
            rule = {"type": "Container", "min": {"cpu": "500m"}}
            self.steps[0].append(self._object("LimitRange", "floor", spec={"limits": [rule]}))

    def _misspelt_selector(self):
        self.spec["nodeSelector"] |= self._random.choice(({"pool": "genral"}, {"pol": "general"}))

    def _unit(self):
        self._ask(self._random.choice(("250", "500")))

    def _taint(self):
        for each in self.nodes:
            each["spec"]["taints"] = [taint("team", self._random.choice(("ml", "ml", "data")))]
        self._ask(self._random.choice(("200m", "2")))

    def _cordon(self):
        for each in self.nodes:
            each["spec"]["unschedulable"] = True
        self._ask(self._random.choice(("200m", "2")))

    def _anti_affinity(self, extra=1):
        self.replicas = len(self.nodes) + extra
        self.spec["affinity"] = {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}

    def _spread(self):
        self.replicas = len(self.nodes) + self._random.randint(0, 2)
        self.nodes[0]["status"]["allocatable"]["pods"] = "0"
        self.spec["topologySpreadConstraints"] = [spread({"app": "web"}, ZONE)]

    def _fragmented(self):
        self.replicas = 1
        for index in range(len(self.nodes)):
            self._neighbour(index, {GPU: "1"})
        if self._random.random() < 0.5:
            budget = {"selector": {"matchLabels": {"app": "other-0"}}, "maxUnavailable": self._random.randint(0, 1)}
            self.steps[0].append(self._object("PodDisruptionBudget", "other", spec=budget))
        self.spec["containers"] = [container({GPU: "4"})]

    def _quota(self):
        hard = self._random.choice(({"pods": "1"}, {"requests.cpu": "300m"}))
        self.steps[0].append(self._object("ResourceQuota", "team", spec={"hard": hard}))


def try_fixes(cluster, seeds, folder, quiet_seconds=3, patience=40):
    """Gets each seed's workload stuck, runs Berth's first command as printed, and returns a Result for each."""
    results = [Result(StuckWorkload(seed)) for seed in seeds]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda result: cluster.namespace(result.case.namespace), results))
        for step in range(3):
            list(threads.map(lambda result, step=step: _take_step(cluster, result.case, step), results))
            cluster.wait_until_quiet(quiet_seconds)
        before = _objects_by_seed(cluster)
        commands = [(result, _first_command(result, before[result.case.namespace])) for result in results]
        for (result, _), done in zip(
            commands, threads.map(lambda each: cluster.sh(each[1], folder=folder), commands), strict=True
        ):
            result.error = done.stderr.strip() if done.returncode else ""
    deadline = time.monotonic() + patience
    while True:
        cluster.wait_until_quiet(quiet_seconds)
        after = _objects_by_seed(cluster)
        for result in results:
            _judge(result, before[result.case.namespace], after[result.case.namespace])
        if all(result.whole or not result.summary for result in results) or time.monotonic() > deadline:
            return results


def _take_step(cluster, case, step):
    for each in case.steps[step]:
        made = cluster.patch(*each) if isinstance(each, tuple) else cluster.create(each)
        if made["kind"] == "CronJob":  # As its schedule would.
            owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "web", "uid": made["metadata"]["uid"]}
            meta = {"namespace": case.namespace, "ownerReferences": [owner | {"controller": True}]}
            cluster.create(manifest("Job", "web-1", meta=meta, spec=each["spec"]["jobTemplate"]["spec"]))


def _objects_by_seed(cluster):
    found = defaultdict(list)
    for kind in (kind for kind in KINDS if kind.__name__ in SEEN):
        head = {"apiVersion": kind.api_version, "kind": kind.__name__}
        root = "/apis" if "/" in kind.api_version else "/api"
        for item in cluster.request("GET", f"{root}/{kind.api_version}/{kind.plural}")["items"]:
            metadata = item["metadata"]
            found[metadata.get("namespace") or metadata["labels"].get("seed")].append(head | item)
    return found


def _first_command(result, objects):
    case, cluster = result.case, Cluster.of(map(decode, objects), time.time())
    adviser = Adviser(cluster, DEFAULT, listed=SEEN)
    result.was_stuck = not _is_whole(case, objects)
    if stuck := sorted(cluster.pending_pods(), key=lambda pod: pod.name):
        fixes = adviser.advise(stuck[0]).fixes
    else:
        fixes = adviser.advise_workload(WorkloadRef(case.kind, case.namespace, "web"))
    fix = next((fix for fix in fixes if fix.command), None)
    result.summary = fix.summary if fix else ""
    return fix.command if fix else ""


def _pods(objects):
    return [one for one in objects if one["kind"] == "Pod" and "deletionTimestamp" not in one["metadata"]]


def _running(objects):
    apps = [one["metadata"]["labels"]["app"] for one in _pods(objects) if one["status"]["phase"] == "Running"]
    return {app: apps.count(app) for app in apps}


def _is_whole(case, objects):
    """Every pod runs, there are as many as the workload asks for, and all are made from its present template."""
    pods = [one for one in _pods(objects) if one["metadata"]["labels"]["app"] == "web"]
    labels = [one["metadata"]["labels"] for one in pods]
    revisions = {one.get("pod-template-hash") or one.get("controller-revision-hash") for one in labels}
    is_released = case.cause != "rollout" or all("release" in one for one in labels)
    all_run = all(one["status"]["phase"] == "Running" for one in _pods(objects))
    return all_run and len(pods) == case.replicas and len(revisions) == 1 and is_released


def _judge(result, before, after):
    had, has = _running(before), _running(after)
    result.lost = [app for app, count in had.items() if has.get(app, 0) < count]
    if result.case.kind == "Pod" and not any(one["metadata"]["name"] == "web" for one in _pods(after)):
        result.lost.append("web")
    taints = (taint["key"] for one in after if one["kind"] == "Node" for taint in one["spec"].get("taints", ()))
    result.whole = _is_whole(result.case, after) and not result.error and set(taints) <= {"team"}
