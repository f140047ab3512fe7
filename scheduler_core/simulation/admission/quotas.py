"""What each ResourceQuota has in use, and whether one more object stays within it."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial

from scheduler_core.objects.admission import ResourceQuota, ScopeRequirement
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.groups import Service
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.quantity import (
    CPU,
    MEMORY,
    PODS,
    Amounts,
    ResourceList,
    exact_quantity,
    format_amounts,
    parse_quantity,
)
from scheduler_core.objects.selectors import Requirement
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.objects.workloads import WORKLOAD_KINDS
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.admission.limit_ranges import total_limits
from scheduler_core.simulation.world import World

GRACE_SECONDS = 30  # A pod that is still terminating after this, as on a dead node, no longer counts.
_COUNTED_KINDS: tuple[type[Object], ...] = (
    Pod,
    PersistentVolumeClaim,
    ResourceClaim,
    Service,
    *WORKLOAD_KINDS.values(),
)


class Quotas:
    def __init__(self, world: World) -> None:
        self.on_release: Callable[[str], None] = lambda namespace: None
        self._world = world
        self._used: dict[str, Counter[str]] = {}
        self._overdue: set[str] = set()  # The UIDs of pods that have outlived their grace period.
        for quota in world.all(ResourceQuota):
            self._quota_changed(None, quota)
        world.watch(ResourceQuota, self._quota_changed)
        for kind in _COUNTED_KINDS:
            world.watch(kind, self._object_changed)

    def check(self, obj: Object, old: Object | None = None) -> None:
        """`old` is the version that `obj` replaces, whose use is counted already."""
        for quota in self._world.in_namespace(obj.namespace, ResourceQuota):
            if not _in_scope(obj, quota):
                continue
            hard, used = _amounts(quota.spec.hard), self._used[quota.key]
            if isinstance(obj, Pod) and (unset := _unset(obj.spec, hard)):
                raise Forbidden(f"failed quota: {quota.name}: must specify {'; '.join(unset)}")
            asked = Counter(self._use(obj, quota)) - Counter(self._use(old, quota))
            if over := sorted(name for name in asked.keys() & hard.keys() if used[name] + asked[name] > hard[name]):
                requested, in_use, limited = _format(over, asked, used, hard)
                raise Forbidden(
                    f"exceeded quota: {quota.name}, requested: {requested}, used: {in_use}, limited: {limited}"
                )

    def beyond(self, quota: ResourceQuota) -> ResourceList:
        """What is in use of each entry for which that is more than `quota` allows."""
        used, hard = self._used[quota.key], _amounts(quota.spec.hard)
        return {name: exact_quantity(_resource(name), used[name]) for name in hard if used[name] > hard[name]}

    def _use(self, obj: Object | None, quota: ResourceQuota) -> Amounts:
        if obj is None or not _in_scope(obj, quota):
            return {}
        if isinstance(obj, Pod):
            return {"count/pods": 1} if obj.finished or obj.uid in self._overdue else _use_of_pod(obj.shape)
        group = obj.group_kind().group
        use = {f"count/{obj.plural}.{group}": 1} if group else {f"count/{obj.plural}": 1, obj.plural: 1}
        if isinstance(obj, PersistentVolumeClaim):
            storage = {obj.plural: 1, "requests.storage": obj.size}
            use |= storage | {f"{obj.class_name}.storageclass.storage.k8s.io/{k}": v for k, v in storage.items()}
        elif isinstance(obj, ResourceClaim):
            use |= obj.spec.most_by_class
        return use

    def _quota_changed(self, old: ResourceQuota | None, quota: ResourceQuota | None) -> None:
        if quota is None:
            return
        counted: Counter[str] = Counter()
        for kind in _COUNTED_KINDS:
            for obj in self._world.in_namespace(quota.namespace, kind):
                counted.update(self._use(obj, quota))
        # The status also counts what the input leaves out, such as claims.
        self._used[quota.key] = counted | Counter(_amounts(quota.status.used))

    def _object_changed(self, old: Object | None, new: Object | None) -> None:
        if not self._used or (obj := new or old) is None:
            return
        quotas = self._world.in_namespace(obj.namespace, ResourceQuota)
        for quota in quotas:
            self._charge(quota, self._use(old, quota), self._use(new, quota))
        if new is None:
            self._overdue.discard(obj.uid)
        elif quotas and isinstance(new, Pod) and new.deleting and not (old and old.deleting):
            self._world.later(GRACE_SECONDS, partial(self._write_off, new))

    def _write_off(self, pod: Pod) -> None:
        if current := self._world.current(pod):
            for quota in self._world.in_namespace(pod.namespace, ResourceQuota):
                self._charge(quota, self._use(current, quota), {"count/pods": 1} if _in_scope(pod, quota) else {})
            self._overdue.add(pod.uid)

    def _charge(self, quota: ResourceQuota, before: Amounts, after: Amounts) -> None:
        if before != after:
            self._used[quota.key].subtract(before)
            self._used[quota.key].update(after)
            if before:
                self.on_release(quota.namespace)


@lru_cache(maxsize=1024)
def _use_of_pod(shape: Shape) -> Amounts:
    requests = {f"requests.{name}": amount for name, amount in shape.requests.items() if name != PODS}
    limits = {f"limits.{name}": amount for name, amount in total_limits(shape.spec).items()}
    return {"count/pods": 1} | shape.requests | requests | limits


def _unset(spec: PodSpec, hard: Amounts) -> list[str]:
    """A quota on cpu or memory demands that every container states its own, unless the pod does for all."""
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        return []
    unset = []
    for name in sorted(name for name in hard if _resource(name) in (CPU, MEMORY)):
        lacking = sorted(
            container.name
            for container in (*spec.init_containers, *spec.containers)
            if _resource(name) not in getattr(container.resources, "limits" if "limits." in name else "requests")
        )
        if lacking:
            unset.append(f"{name} for: {','.join(lacking)}")
    return unset


def _in_scope(obj: Object, quota: ResourceQuota) -> bool:
    scopes = [ScopeRequirement(scope_name=name) for name in quota.spec.scopes]
    scopes += quota.spec.scope_selector.match_expressions
    return not scopes or (isinstance(obj, Pod) and all(_matches(obj.spec, scope) for scope in scopes))


def _matches(spec: PodSpec, scope: ScopeRequirement) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            stated = [spec.resources, *(one.resources for one in (*spec.init_containers, *spec.containers))]
            amounts = (_amounts(each.requests | each.limits) for each in stated if each)
            return any(each.get(CPU) or each.get(MEMORY) for each in amounts) == (scope.scope_name == "NotBestEffort")
        case "PriorityClass":
            return Requirement("", scope.operator, scope.values).accepts(spec.priority_class_name or None)
        case "CrossNamespacePodAffinity":
            return any(
                term.namespaces or term.namespace_selector
                for rules in filter(None, (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity))
                for term in (*rules.required, *(soft.pod_affinity_term for soft in rules.preferred))
            )
    return False


def _resource(name: str) -> str:
    """What a quota's entry measures: `cpu` for `limits.cpu`."""
    return name.rpartition("requests.")[2].removeprefix("limits.")


def _amounts(resources: ResourceList) -> Amounts:
    return {name: parse_quantity(_resource(name), quantity) for name, quantity in resources.items()}


def _format(names: list[str], *sets: Amounts) -> list[str]:
    """Such as `cpu=1,memory=2Gi`, for each set."""
    rows = (
        [f"{name}={text}" for text in format_amounts(_resource(name), *(one[name] for one in sets))] for name in names
    )
    return [",".join(column) for column in zip(*rows, strict=True)]
