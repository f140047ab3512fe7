"""A random change to a `RandomCluster`, both as kubectl makes it and as Berth is asked about it."""

import json
import shlex
from copy import deepcopy

import msgspec

from scheduler_core.advice.what_if.scenario import Scenario
from tests.differential.clusters import DEPLOYMENT_STRATEGIES, template_of


class Change(msgspec.Struct):
    kind: str
    script: str
    scenario: Scenario = msgspec.field(default_factory=Scenario)
    manifest: dict | None = None


def random_change(cluster):
    random = cluster.random
    scalable = [one for one in cluster.workloads if "replicas" in one["spec"]]
    editable = [one for one in cluster.workloads if one["kind"] != "Pod"]
    kind = random.choice(["drain"] * 7 + ["update"] * 7 + ["create"] * 4 + ["scale"] * 2)
    if kind == "drain":
        node = random.choice(cluster.nodes[:2])["metadata"]["name"]  # The first has no taint, and so more pods.
        script = f"kubectl drain {node} --ignore-daemonsets --delete-emptydir-data --force"
        return Change(kind, script, Scenario(drain=(node,)))
    if kind == "scale" and scalable:
        workload = random.choice(scalable)
        name, replicas = workload["metadata"]["name"], max(workload["spec"]["replicas"] + random.choice((-2, 2, 4)), 0)
        script = f"kubectl scale -n {cluster.namespace} {workload['kind']}/{name} --replicas={replicas}"
        return Change(kind, script, Scenario(scale=((f"{cluster.namespace}/{name}", replicas),)))
    if kind == "update" and editable:
        return _applying(kind, _updated(cluster, deepcopy(random.choice(editable))))
    new = cluster.workload("new")
    if cluster.chance(0.6):  # Large and important, so that it has to preempt.
        spec = template_of(new)["spec"]
        spec["priorityClassName"] = random.choice(("highest",) * 7 + ("misspelt",))
        spec["containers"][0]["resources"] = {"requests": {"cpu": random.choice(("1500m", "2")), "memory": "2Gi"}}
    return _applying("create", new)


def _applying(kind, manifest):
    # Both flags only spare kubectl the reading of the OpenAPI document.
    script = f"echo {shlex.quote(json.dumps(manifest))} | kubectl apply --validate=false --openapi-patch=false -f -"
    return Change(kind, script, manifest=manifest)


def _updated(cluster, workload):
    """A new image, and often more. The API server refuses that for a Job, as it does larger claims."""
    spec, kind = workload["spec"], workload["kind"]
    if kind != "Job" and cluster.chance(0.25):
        spec["template"] = cluster.template(workload["metadata"]["name"], kind)
    container = spec["template"]["spec"]["containers"][0]
    spec["template"]["metadata"]["labels"]["version"], container["image"] = "2", "app:2"
    if cluster.chance(0.5):
        container["resources"] = cluster.resources()
    if "replicas" in spec and cluster.chance(0.25):
        spec["replicas"] = cluster.random.randint(1, 5)
    if kind == "Deployment" and spec["strategy"].get("rollingUpdate") and cluster.chance(0.2):
        spec["strategy"] = cluster.random.choice(DEPLOYMENT_STRATEGIES[2:])
    if "volumeClaimTemplates" in spec and cluster.chance(0.15):
        spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi"
    return workload
