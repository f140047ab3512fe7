"""Everything that Berth asks of the API server. `berth doctor` checks this table, and the chart grants it."""

from typing import NamedTuple

from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.kinds import KINDS
from scheduler_core.plugins.gangs.pod_groups import PodGroup, VolcanoPodGroup
from scheduler_core.policy.schema import LeaderElection


class Permission(NamedTuple):
    verb: str
    resource: str  # With its subresource, as in a Role.
    purpose: str
    group: str = ""
    namespace: str = ""  # Empty for all.
    name: str = ""
    optional_kind: type[Object] | None = None  # The kind that it is about, if Berth runs without that kind.

    def __str__(self) -> str:
        resource = ".".join(filter(None, (self.resource, self.group)))
        return " ".join(filter(None, (self.verb, resource, self.name, self.namespace and f"in {self.namespace}")))


IDENTIFY = Permission("get", "namespaces", "to tell this cluster from others", name="kube-system")

WRITES = [
    Permission("create", "pods/binding", "to place pods"),
    Permission("get", "pods", "to learn whether a bind in doubt has worked"),
    Permission("patch", "pods/status", "to say why a pod waits"),
    Permission("delete", "pods", "to preempt"),
    Permission("patch", "persistentvolumes", "to promise a volume to a claim"),
    Permission("patch", "persistentvolumeclaims", "to have a volume provisioned for a node"),
    Permission("create", "events", "to record events", "events.k8s.io"),
    Permission("patch", "events", "to count repeated events", "events.k8s.io"),
    Permission("patch", "podgroups/status", "to say why a gang waits", "scheduling.k8s.io", optional_kind=PodGroup),
    Permission(
        "patch", "podgroups", "by a profile named volcano", "scheduling.volcano.sh", optional_kind=VolcanoPodGroup
    ),
]


def _for_devices(verb: str, resource: str, purpose: str) -> Permission:
    return Permission(verb, resource, purpose, ResourceClaim.group_kind().group, optional_kind=ResourceClaim)


WRITES += [
    _for_devices("get", "resourceclaims", "to reserve a claim that pods share"),
    _for_devices("patch", "resourceclaims", "to keep a claim from being deleted while it is allocated"),
    _for_devices(
        "update", "resourceclaims", "to do the same for a claim whose opaque configuration a patch would alter"
    ),
    _for_devices("patch", "resourceclaims/status", "to allocate devices"),
    _for_devices("patch", "resourceclaims/binding", "to allocate devices, from Kubernetes 1.36"),
    _for_devices("create", "resourceclaims", "to allocate devices for extended resources"),
    _for_devices("get", "deviceclasses", "to copy a class's configuration into an allocation"),
]


def needed_permissions(election: LeaderElection, observe: bool) -> list[Permission]:
    reads = [_reading(kind, verb) for kind in KINDS for verb in ("list", "watch")]
    reads += [IDENTIFY, Permission("list", "events", "to show what an autoscaler said of a pod")]
    if observe:
        return reads
    lease = Permission("create", "leases", "to elect a leader", "coordination.k8s.io", election.resource_namespace)
    own_lease = [lease._replace(verb=verb, name=election.resource_name) for verb in ("get", "update")]
    return [*reads, *WRITES, *([lease, *own_lease] if election.leader_elect else [])]


def _reading(kind: type[Object], verb: str) -> Permission:
    permission = Permission(verb, kind.plural, "to follow the cluster", kind.group_kind().group)
    if kind.optional:
        return permission._replace(purpose=f"only by pods and advice that depend on {kind.plural}", optional_kind=kind)
    return permission
