"""What a real cluster's objects say about its workloads. It shares no code with Berth."""

from collections import defaultdict
from typing import NamedTuple

from tests.differential.clusters import template_of


class Observed(NamedTuple):
    running: int
    pending: int
    missing: int  # Pods of the current template that have not been made.
    outdated: int  # Pods that a rollout has still to replace.
    refused: bool  # Its controller is due to make a pod, and has not: at rest, only the API server can be why.
    failed: bool

    @property
    def whole(self):
        return not (self.pending or self.missing or self.outdated or self.failed)


def workloads_in(objects):
    """By "Kind name", for a cluster that is at rest. A bare pod counts as a workload."""
    by_uid = {obj["metadata"]["uid"]: obj for obj in objects}
    pods, parts = defaultdict(list), defaultdict(list)
    for obj in objects:
        owner = _owner_of(obj, by_uid)
        if obj["kind"] == "Pod" and is_active(obj):
            pods[_owner_of(owner, by_uid)["metadata"]["uid"]].append(obj)
        elif obj["kind"] == "ReplicaSet":
            parts[owner["metadata"]["uid"]].append(obj)
    return {
        f"{obj['kind']} {obj['metadata']['name']}": _observe(obj, pods[uid], parts[uid])
        for uid, obj in by_uid.items()
        if obj["kind"] in ("Deployment", "StatefulSet", "DaemonSet", "Job", "Pod") and _owner_of(obj, by_uid) is obj
    }


def is_active(pod):
    return "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] in ("Pending", "Running")


def has_condition(obj, kind, reason=None):
    conditions = obj["status"].get("conditions", ())
    return any(
        (one["type"], one["status"]) == (kind, "True") and reason in (None, one.get("reason")) for one in conditions
    )


def _owner_of(obj, by_uid):
    """The object itself if it has none."""
    return next((by_uid[owner["uid"]] for owner in obj["metadata"].get("ownerReferences", ())), obj)


def _observe(workload, pods, replica_sets):
    kind, spec = workload["kind"], workload["spec"]
    failed = has_condition(workload, "Failed")
    running = sum("nodeName" in pod["spec"] for pod in pods)
    pending, outdated = len(pods) - running, sum(_is_outdated(pod, workload) for pod in pods)
    if kind == "Job":
        wanted = 0 if failed or spec["suspend"] else spec["parallelism"]
    else:
        wanted = workload["status"].get("desiredNumberScheduled", spec.get("replicas", 1))
    if kind == "DaemonSet":  # Its status leaves out the nodes where a pod may stay, but no new one would be put.
        wanted += workload["status"]["numberMisscheduled"]
    missing = max(wanted - (len(pods) - outdated), 0)
    refused = len(pods) < wanted
    if kind == "Deployment":
        refused = len(pods) < sum(one["spec"]["replicas"] for one in replica_sets)
    elif kind == "StatefulSet" and spec["podManagementPolicy"] == "OrderedReady":
        nodes = {_ordinal(pod, workload): pod["spec"].get("nodeName") for pod in pods}
        refused = refused and next(at for at in range(wanted) if not nodes.get(at)) not in nodes
    elif kind == "DaemonSet" and outdated and not pending:
        refused = True  # A surge pod.
    return Observed(running, pending, missing, outdated, refused, failed)


def _is_outdated(pod, workload):
    strategy = workload["spec"].get("updateStrategy", {})
    partition = strategy.get("rollingUpdate", {}).get("partition")
    if strategy.get("type") == "OnDelete" or (partition and _ordinal(pod, workload) < partition):
        return False
    return pod["metadata"]["labels"]["version"] != template_of(workload)["metadata"]["labels"]["version"]


def _ordinal(pod, stateful_set):
    """Counted from the StatefulSet's first."""
    return int(pod["metadata"]["name"].rpartition("-")[2]) - stateful_set["spec"].get("ordinals", {}).get("start", 0)
