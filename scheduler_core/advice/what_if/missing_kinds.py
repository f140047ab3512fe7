"""The kinds that a verdict depends on and the input may lack.

A kubectl dump that holds no object of a kind does not say whether the cluster has none, or nobody asked for them.
"""

from collections.abc import Iterator

from scheduler_core.advice.what_if.changes import Changes
from scheduler_core.advice.what_if.forecast import MissingKind, Origin
from scheduler_core.advice.what_if.tracking import PodTracker
from scheduler_core.objects.admission import LimitRange, PriorityClass, ResourceQuota, RuntimeClass, ServiceAccount
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from scheduler_core.objects.groups import PodDisruptionBudget
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from scheduler_core.objects.workloads import WORKLOAD_KINDS, Job, StatefulSet
from scheduler_core.simulation.simulation import Simulation

_Need = tuple[type[Object], str]


def missing_kinds(
    simulation: Simulation, changes: Changes, tracker: PodTracker, counted: list[Pod]
) -> list[MissingKind]:
    """`counted` holds a pod of which more were tried, to see how many fit."""
    found: dict[type[Object], str] = {}
    for kind, why in _needs(simulation, changes, tracker, counted):
        if kind.__name__ not in simulation.listed:
            found.setdefault(kind, why)
    return [MissingKind(kind.plural, f"The input has no {kind.plural}, {why}.") for kind, why in found.items()]


def _needs(simulation: Simulation, changes: Changes, tracker: PodTracker, counted: list[Pod]) -> Iterator[_Need]:
    """Each kind that the verdict depends on, and why."""
    tracked = tracker.needing_nodes.values()
    if tracked or counted:
        yield Node, "so no pod has anywhere to go"
    yield Pod, "so every node looks empty"
    if changes.drained_pods:
        yield PodDisruptionBudget, "and a budget can hold a drain up for ever"
    if tracker.preempted:
        yield PodDisruptionBudget, "and budgets bear on which pods are preempted"
    for ref in sorted(changes.rolled):
        yield WORKLOAD_KINDS[ref.kind], f"so the manifest of {ref.key} is taken to change its pods"
    for ref in sorted(changes.grown):
        if ref.kind == "StatefulSet" and ref in simulation.controllers.inferred:
            yield StatefulSet, f"so the claims of {ref.key} and the order in which it makes pods are guessed"
    new = [*counted, *(one.pod for one in tracked if one.origin is Origin.NEW)]
    if new:
        yield ResourceQuota, "and a quota can refuse new pods"
        yield LimitRange, "and a LimitRange can refuse new pods, or give them requests"
    for one in tracked:
        if one.origin in (Origin.DISPLACED, Origin.PREEMPTED) and one.workload and one.workload.kind == "Job":
            yield Job, f"and the backoffLimit of {one.workload.key} decides whether it outlives an eviction"
    for pod in new:
        account = pod.spec.service_account_name
        if account not in ("", "default") and not simulation.world.get(ServiceAccount, f"{pod.namespace}/{account}"):
            yield ServiceAccount, f"and new pods need the account {pod.namespace}/{account}"
    for kind, name in sorted(simulation.server.admission.unknown):
        yield PriorityClass if kind == "PriorityClass" else RuntimeClass, f"so pods that name {name} go without it"
    for pod in (*counted, *(one.pod for one in tracked if one.origin is not Origin.PENDING)):
        yield from _storage_needs(simulation, pod)
        for claim in pod.spec.resource_claims:
            source = ResourceClaimTemplate if claim.resource_claim_template_name else ResourceClaim
            for kind_of_object in (source, DeviceClass, ResourceSlice):
                yield kind_of_object, f"and the pod {pod.key} claims devices"


def _storage_needs(simulation: Simulation, pod: Pod) -> Iterator[_Need]:
    world = simulation.world
    for use in pod.claims:
        if (claim := world.get(PersistentVolumeClaim, use.key)) is None:
            yield PersistentVolumeClaim, f"and a pod mounts the claim {use.key}"
        elif name := claim.spec.volume_name:
            if not world.get(PersistentVolume, name):
                yield PersistentVolume, f"and a pod mounts the volume {name}"
        else:
            yield PersistentVolume, f"and one may suit the claim {claim.key}"
            if claim.spec.storage_class_name != "" and not world.get(StorageClass, claim.class_name):
                yield StorageClass, f"and the claim {claim.key} has no volume yet"
