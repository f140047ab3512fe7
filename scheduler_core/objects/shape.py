"""What replicas share. Pods with equal specs get one Shape, so it is worked out, and held in memory, once."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.choices import unknown_values
from scheduler_core.objects.pod_parts import ContainerStatus, PodSpec, PodStatus
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.requests import ASSUMED, Granted, pod_level_requests, total_requests

ANY_ADDRESS = "0.0.0.0"
MOST_UNSUPPORTED_NAMED = 5  # They go into the status of the pod, which must stay short.


class HostPort(NamedTuple):
    address: str
    protocol: str
    number: int
    of_sidecar: bool = False

    def overlaps(self, other: "HostPort") -> bool:
        same_address = self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        return same_address and (self.protocol, self.number) == (other.protocol, other.number)


class Shape:
    __slots__ = (
        "__weakref__",
        "_statuses",
        "_unsupported",
        "host_ports",
        "requests",
        "scored_when_new",
        "scored_when_placed",
        "spec",
    )

    def __init__(self, spec: PodSpec, granted: Granted | None) -> None:
        self.spec = spec
        self._unsupported: dict[str, str] | None = None
        self._statuses: tuple[tuple[ContainerStatus, ...], tuple[ContainerStatus, ...]] = (), ()
        requests = total_requests(spec, granted, {})
        self.requests = {PODS: 1} | {name: amount for name, amount in requests.items() if amount and name != PODS}
        self.scored_when_new = self.scored_when_placed = total_requests(spec, granted, ASSUMED)
        if pod_level_requests(spec, granted):
            # kube-scheduler scores such a pod by its containers alone, and counts it in full once it is placed.
            self.scored_when_new = total_requests(replace(spec, resources=None), granted, ASSUMED)
            missing = {name: amount for name, amount in ASSUMED.items() if name not in requests}
            self.scored_when_placed = total_requests(spec, granted, missing)
        self.host_ports = tuple(
            HostPort(port.host_ip or ANY_ADDRESS, port.protocol or "TCP", port.host_port, of_sidecar)
            for of_sidecar, containers in ((True, spec.init_containers), (False, spec.containers))
            for container in containers
            if container.is_sidecar or not of_sidecar
            for port in container.ports
            if port.host_port > 0
        )

    def share_container_statuses(self, status: PodStatus) -> None:
        """Running replicas report the same, so each takes the copy of the one before."""
        known = self._statuses  # Read once, since other threads make pods too.
        if (own := (status.init_container_statuses, status.container_statuses)) == known:
            status.init_container_statuses, status.container_statuses = known
        else:
            self._statuses = own

    @property
    def unsupported(self) -> dict[str, str]:
        """The paths of the scheduling fields that Berth cannot judge, each with the reason."""
        if self._unsupported is None:  # Only pending pods are asked, so placed ones never pay for the search.
            self._unsupported = dict(islice(_unsupported_fields(self.spec), MOST_UNSUPPORTED_NAMED))
        return self._unsupported


def _oversized_fields(spec: PodSpec) -> Iterator[tuple[str, str]]:
    """Past these limits one pod's cycle would hold up all others."""
    node_terms, groups = (
        spec.affinity.node_affinity.terms,
        (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity),
    )
    pod_terms = [term for group in groups if group for term in group.terms]
    requirements = sum(len(term.match_expressions + term.match_fields) or 1 for term in node_terms)
    for path, count, things, limit in (
        ("spec.affinity", len(pod_terms), "pod affinity terms", 5000),
        ("spec.affinity", len({term.topology_key for term in pod_terms}), "topology keys", 50),
        ("spec.affinity.nodeAffinity", requirements, "requirements", 2000),
        ("spec.nodeSelector", len(spec.node_selector), "labels", 500),
        ("spec.topologySpreadConstraints", len(spec.topology_spread_constraints), "constraints", 50),
        ("spec.tolerations", len(spec.tolerations), "tolerations", 1000),
        ("spec.volumes", len(spec.volumes), "claims and disks", 500),
    ):
        if count > limit:
            yield path, f"has {count:,} {things}, and Berth's limit is {limit:,}"


def _unsupported_fields(spec: PodSpec) -> Iterator[tuple[str, str]]:
    if spec.workload_ref is not None:
        yield "spec.workloadRef", "names a Workload of Kubernetes 1.35, and Berth reads only the PodGroups of 1.36 on"
    if spec.scheduling_group is not None and not spec.scheduling_group.pod_group_name:
        yield "spec.schedulingGroup", "names no PodGroup"
    for field in spec.undecoded:
        yield f"spec.{field}", "could not be decoded"
    yield from (oversized := list(_oversized_fields(spec)))
    for unknown in () if oversized else unknown_values(spec, "spec"):
        yield unknown.path, f"is {unknown.value!r}, and Berth knows only {', '.join(filter(None, unknown.choices))}"


_shapes: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()


def shape_of(spec: PodSpec, status: PodStatus) -> Shape:
    if spec.node_name or spec.volumes:
        # Every pod has a token volume with a name of its own, which would make every pod a shape of its own.
        volumes = tuple(volume for volume in spec.volumes if volume.bears_on_scheduling)
        empty_dirs = spec.empty_dirs or tuple(volume.name for volume in spec.volumes if volume.empty_dir is not None)
        spec = replace(spec, node_name="", volumes=volumes, empty_dirs=empty_dirs)
    granted = Granted.of(spec, status)
    key = msgspec.json.encode((spec, granted))
    if (shape := _shapes.get(key)) is None:
        shape = _shapes[key] = Shape(spec, granted)
    return shape
