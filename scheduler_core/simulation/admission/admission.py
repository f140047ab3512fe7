"""The admission chain: defaults, classes, LimitRanges and quotas, in the API server's order."""

from collections.abc import Collection, Hashable
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.objects.admission import LimitRange, PriorityClass, RuntimeClass, ServiceAccount
from scheduler_core.objects.base import Meta, Object
from scheduler_core.objects.groups import Namespace
from scheduler_core.objects.pod import SYSTEM_CRITICAL_PRIORITY, Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, Phase, StorageClass
from scheduler_core.objects.workloads import Workload
from scheduler_core.simulation.admission import defaults, limit_ranges, validation
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.admission.quotas import Quotas
from scheduler_core.simulation.world import World

T = TypeVar("T", bound=Object)

CONSULTED_KINDS: tuple[type[Object], ...] = (LimitRange, PriorityClass, RuntimeClass, ServiceAccount)
_SYSTEM_PRIORITIES = {
    "system-cluster-critical": SYSTEM_CRITICAL_PRIORITY,
    "system-node-critical": SYSTEM_CRITICAL_PRIORITY + 1000,
}
_SPECS_KEPT = 4096


class Admission:
    def __init__(self, world: World, listed: Collection[str]) -> None:
        """`listed` names the kinds of which the world is known to hold every object.

        A pod that names a class of any other kind is admitted without it, and the class is added to `unknown`.
        """
        self.quotas = Quotas(world)
        self.unknown: set[tuple[str, str]] = set()  # Each a kind and a name.
        self._world, self.listed = world, listed
        self._specs: dict[Hashable, tuple[PodSpec, str]] = {}
        for kind in CONSULTED_KINDS:
            world.watch(kind, lambda old, new: self._specs.clear())

    def admit(self, obj: T, old: T | None = None) -> T:
        """The object as it would be stored. `old` is the version that it replaces. Raises Forbidden."""
        admitted = self.with_defaults(obj)
        if old is not None:
            validation.check_update(old, admitted)
        elif obj.namespaced and self._lacks_namespace(obj.namespace):
            raise Forbidden(f'namespaces "{obj.namespace}" not found')
        if isinstance(obj, Pod) and (problem := self._spec_of(obj)[1]):
            raise Forbidden(problem)
        if isinstance(admitted, Workload):
            validation.check_workload(admitted)
        elif isinstance(admitted, PersistentVolumeClaim):
            for limit_range in self._world.in_namespace(obj.namespace, LimitRange):
                limit_ranges.check_claim(admitted, limit_range)
        self.quotas.check(admitted, old)
        return admitted

    def with_defaults(self, obj: T) -> T:
        """Only fills in, and refuses nothing."""
        if isinstance(obj, Pod):
            spec = self._spec_of(obj)[0]
            return obj if spec == obj.spec else replace(obj, spec=replace(spec, node_name=obj.spec.node_name))
        if isinstance(obj, PersistentVolumeClaim) and obj.spec.storage_class_name is None and not obj.class_name:
            classes = [one for one in self._world.all(StorageClass) if one.is_default]
            if newest := min(classes, key=lambda one: (-one.created, one.name), default=None):
                return replace(obj, spec=replace(obj.spec, storage_class_name=newest.name))
        if isinstance(obj, PersistentVolume) and not obj.status.phase:
            return replace(obj, status=Phase(phase="Available"))
        return obj

    def _lacks_namespace(self, name: str) -> bool:
        """Every cluster has kube-system, so a list of namespaces without it is only a part."""
        complete = "Namespace" in self.listed and self._world.get(Namespace, "kube-system") is not None
        return complete and name != "default" and self._world.get(Namespace, name) is None

    def _spec_of(self, pod: Pod) -> tuple[PodSpec, str]:
        """The pod's spec with all defaults, and why it is refused if it is. Replicas share the work."""
        affinity = pod.spec.affinity
        labels = frozenset(pod.labels.items()) if affinity.pod_affinity or affinity.pod_anti_affinity else None
        if (key := (pod.shape, pod.namespace, labels)) not in self._specs:
            if len(self._specs) >= _SPECS_KEPT:
                self._specs.clear()
            spec = self._complete(pod)
            try:
                self._check(spec, pod.namespace)
                self._specs[key] = spec, ""
            except Forbidden as refusal:
                self._specs[key] = spec, str(refusal)
        return self._specs[key]

    def _complete(self, pod: Pod) -> PodSpec:
        spec = defaults.with_requests_and_ports(pod.shape.spec)
        for limit_range in self._world.in_namespace(pod.namespace, LimitRange):
            spec = limit_ranges.with_defaults(spec, limit_range)
        if not spec.priority and (priority := self.priority_class(spec.priority_class_name)):
            spec.priority, spec.priority_class_name = priority.value, priority.name
            if priority.preemption_policy == "Never":
                spec.preemption_policy = "Never"
        if runtime := self._world.get(RuntimeClass, spec.runtime_class_name):
            spec.overhead = spec.overhead or runtime.overhead.pod_fixed
            spec.node_selector = runtime.scheduling.node_selector | spec.node_selector
            spec.tolerations = tuple(dict.fromkeys(spec.tolerations + runtime.scheduling.tolerations))
        spec.tolerations = defaults.with_default_tolerations(spec.tolerations)
        spec.affinity = defaults.with_label_keys(spec.affinity, pod.labels)
        return spec

    def _check(self, spec: PodSpec, namespace: str) -> None:
        account, priority, runtime = spec.service_account_name, spec.priority_class_name, spec.runtime_class_name
        has_account = account in ("", "default") or self._world.get(ServiceAccount, f"{namespace}/{account}")
        if not has_account and "ServiceAccount" in self.listed:
            raise Forbidden(f'serviceaccount "{account}" not found')
        if priority and not spec.priority and not self.priority_class(priority):
            self._missing("PriorityClass", priority, f"no PriorityClass with name {priority} was found")
        if runtime and not spec.overhead and not self._world.get(RuntimeClass, runtime):
            self._missing("RuntimeClass", runtime, f'RuntimeClass "{runtime}" not found')
        validation.check_spec(spec)
        for limit_range in self._world.in_namespace(namespace, LimitRange):
            limit_ranges.check_pod(spec, limit_range)

    def _missing(self, kind: str, name: str, problem: str) -> None:
        if kind in self.listed:
            raise Forbidden(problem)
        self.unknown.add((kind, name))

    def priority_class(self, name: str) -> PriorityClass | None:
        """For the empty name, the cluster's default class."""
        if not name:
            classes = [one for one in self._world.all(PriorityClass) if one.global_default]
            return min(classes, key=lambda one: one.value, default=None)
        if name in _SYSTEM_PRIORITIES:
            return PriorityClass(metadata=Meta(name=name), value=_SYSTEM_PRIORITIES[name])
        found = self._world.get(PriorityClass, name)
        return found if found or "PriorityClass" in self.listed else self._classes_in_use.get(name)

    @cached_property
    def _classes_in_use(self) -> dict[str, PriorityClass]:
        """Where the input has no classes, a pod that was admitted with one tells what it is worth."""
        specs = {pod.spec.priority_class_name: pod.spec for pod in self._world.all(Pod) if pod.priority}
        return {
            name: PriorityClass(metadata=Meta(name=name), value=spec.priority, preemption_policy=spec.preemption_policy)
            for name, spec in specs.items()
        }
