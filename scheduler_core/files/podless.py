"""Which workloads have no pods in the input, and so are judged by their templates."""

from collections import defaultdict

from scheduler_core.files.workloads import Workload
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.workloads import ReplicaSet, WorkloadRef, workload_of


def without_pods(workloads: list[Workload], objects: list[Object]) -> list[Workload]:
    """A pod without an owner counts for each workload that selects it."""
    if not workloads:
        return []
    deployments = {obj.key: obj.controller.name for obj in objects if type(obj) is ReplicaSet and obj.controller}
    owned, ownerless = set(), defaultdict(set)
    for pod in (obj for obj in objects if type(obj) is Pod):
        if (ref := workload_of(pod)) is None:
            ownerless[pod.namespace].add(frozenset(pod.labels.items()))
        elif ref.kind == "ReplicaSet":
            name = deployments.get(f"{ref.namespace}/{ref.name}", ref.name.rpartition("-")[0])
            owned.add(WorkloadRef("Deployment", ref.namespace, name))
        else:
            owned.add(ref)

    def has_pods(workload: Workload) -> bool:
        if workload.ref in owned:
            return True
        selector = compile_selector(workload.manifest.spec.selector)
        return any(selector.matches(dict(labels)) for labels in ownerless[workload.manifest.namespace])

    def is_idle(workload: Workload) -> bool:
        return workload.finished or (workload.kind == "CronJob" and bool(workload.manifest.metadata.uid))

    return [workload for workload in workloads if not (is_idle(workload) or has_pods(workload))]
