"""The four ways in which a pod joins a gang, and what each says of the gang."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler_core.cluster.changes import ObjectChange, Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.gangs import GangKey
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.gangs.pod_groups import CoschedulingPodGroup, PodGroup, PodGroupSpec, VolcanoPodGroup

NATIVE, COSCHEDULING, VOLCANO, LABELS = "scheduling.k8s.io", "scheduling.x-k8s.io", "scheduling.volcano.sh", "labels"
POD_GROUP_KINDS: dict[str, type[Object]] = {
    NATIVE: PodGroup,
    COSCHEDULING: CoschedulingPodGroup,
    VOLCANO: VolcanoPodGroup,
}

POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_ROLE_LABEL = "volcano.sh/task-spec"
MINIMUM_LABEL_BY_NAME_LABEL = {
    f"pod-group.scheduling.{domain}/name": f"pod-group.scheduling.{domain}/min-available"
    for domain in ("sigs.k8s.io", "x-k8s.io")
}
MOST_DIGITS = 9
_NAME_LABELS = frozenset((POD_GROUP_LABEL, *MINIMUM_LABEL_BY_NAME_LABEL))


class GangSpec(NamedTuple):
    minimum: int  # 0 for a PodGroup whose pods are placed one by one.
    role_minimums: Mapping[str, int] = {}
    topology_label: str = ""
    disrupted_whole: bool | None = None  # None: only if it would fall below its minimum.


class Undefined(NamedTuple):
    """Why a member must wait before its gang can even be judged."""

    reason: str
    detail: str


def gang_key(pod: Pod) -> GangKey | None:
    meta = pod.metadata
    if (group := pod.spec.scheduling_group) is not None:
        return GangKey(meta.namespace, group.pod_group_name, NATIVE)
    if not meta.annotations.group_name and _NAME_LABELS.isdisjoint(meta.labels):
        return None
    if name := meta.labels.get(POD_GROUP_LABEL):
        return GangKey(meta.namespace, name, COSCHEDULING)
    if name := meta.annotations.group_name:
        return GangKey(meta.namespace, name, VOLCANO)
    for label in MINIMUM_LABEL_BY_NAME_LABEL:
        if name := meta.labels.get(label):
            return GangKey(meta.namespace, name, LABELS)
    return None


def role_of(pod: Pod) -> str:
    return pod.metadata.annotations.task_spec or pod.labels.get(VOLCANO_ROLE_LABEL, "")


def selector_of(pod: Pod, key: GangKey) -> str:
    if key.api == LABELS:
        return next(f"{label}={key.name}" for label in MINIMUM_LABEL_BY_NAME_LABEL if pod.labels.get(label))
    return f"{POD_GROUP_LABEL}={key.name}" if key.api == COSCHEDULING else ""


def spec_of(pod: Pod, key: GangKey, cluster: Cluster) -> GangSpec | Undefined:
    if key.api == LABELS:
        return _spec_in_labels(pod)
    kind = POD_GROUP_KINDS[key.api]
    match cluster.store[kind].get(f"{key.namespace}/{key.name}"):
        case PodGroup(spec=spec):
            return _native_spec(key, spec)
        case CoschedulingPodGroup(spec=spec):
            return GangSpec(max(spec.min_member, 1))
        case VolcanoPodGroup(spec=spec):
            return GangSpec(max(spec.min_member, 1), spec.min_task_member)
    if why := cluster.store.unavailable.get(kind):
        return Undefined(f'podgroup "{key.name}" not found', f"its kind is {kind.group_kind()}, and {why}")
    return Undefined(f'podgroup "{key.name}" not found', f"{key.namespace} has no {kind.group_kind()} of that name")


def triggers_for(key: GangKey) -> tuple[Trigger, ...]:
    """The empty key stands for a change in whether the kind can be read."""
    if (kind := POD_GROUP_KINDS.get(key.api)) is None:
        return ()
    return ObjectChange(kind, f"{key.namespace}/{key.name}"), ObjectChange(kind, "")


def _native_spec(key: GangKey, spec: PodGroupSpec) -> GangSpec | Undefined:
    policy, topology = spec.scheduling_policy, spec.scheduling_constraints.topology
    cannot_judge = f'podgroup "{key.name}" has fields that Berth cannot judge'
    if spec.parent_composite_pod_group_name:
        return Undefined(cannot_judge, "spec.parentCompositePodGroupName makes it part of a group of groups")
    if policy.gang is None and policy.basic is None:
        return Undefined(cannot_judge, "spec.schedulingPolicy is neither gang nor basic")
    if len(topology) > 1:
        return Undefined(cannot_judge, "spec.schedulingConstraints.topology has more than one key")
    minimum = max(policy.gang.min_count, 1) if policy.gang else 0
    return GangSpec(minimum, {}, topology[0].key if topology else "", spec.is_disrupted_whole)


def _spec_in_labels(pod: Pod) -> GangSpec | Undefined:
    label = next(minimum for name, minimum in MINIMUM_LABEL_BY_NAME_LABEL.items() if pod.labels.get(name))
    text = pod.labels.get(label, "")
    if text.isascii() and text.isdigit() and len(text) <= MOST_DIGITS:
        return GangSpec(max(int(text), 1))
    problem = f"is {text!r}, and must be a whole number" if label in pod.labels else "is missing"
    return Undefined(f"pod names a gang, and its label {label} {problem}", "")
