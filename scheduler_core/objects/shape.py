"""What replicas share. Pods with equal specs get one Shape, so it is worked out, and held in memory, once."""

from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.pod_parts import PodSpec, PodStatus
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.requests import ASSUMED, Granted, pod_level_requests, total_requests

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    address: str
    protocol: str
    number: int

    def overlaps(self, other: "HostPort") -> bool:
        same_address = self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        return same_address and (self.protocol, self.number) == (other.protocol, other.number)


class Shape:
    __slots__ = ("__weakref__", "host_ports", "requests", "scored_when_new", "scored_when_placed", "spec")

    def __init__(self, spec: PodSpec, granted: Granted | None) -> None:
        self.spec = spec
        requests = total_requests(spec, granted, {})
        self.requests = {PODS: 1} | {name: amount for name, amount in requests.items() if amount and name != PODS}
        self.scored_when_new = self.scored_when_placed = total_requests(spec, granted, ASSUMED)
        if pod_level_requests(spec):
            # kube-scheduler 1.34 scores such a pod by its containers alone, and counts it in full once it is placed.
            self.scored_when_new = total_requests(replace(spec, resources=None), granted, ASSUMED)
            missing = {name: amount for name, amount in ASSUMED.items() if name not in requests}
            self.scored_when_placed = total_requests(spec, granted, missing)
        self.host_ports = tuple(
            HostPort(port.host_ip or ANY_ADDRESS, port.protocol or "TCP", port.host_port)
            for container in (*(init for init in spec.init_containers if init.is_sidecar), *spec.containers)
            for port in container.ports
            if port.host_port > 0
        )


_shapes: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()


def shape_of(spec: PodSpec, status: PodStatus) -> Shape:
    if spec.node_name or spec.volumes:
        # Every pod has a token volume with a name of its own, which would make every pod a shape of its own.
        volumes = tuple(volume for volume in spec.volumes if volume.bears_on_scheduling)
        empty_dirs = spec.empty_dirs or tuple(volume.name for volume in spec.volumes if volume.empty_dir is not None)
        spec = replace(spec, node_name="", volumes=volumes, empty_dirs=empty_dirs)
    granted = Granted.of(status)
    key = msgspec.json.encode((spec, granted))
    if (shape := _shapes.get(key)) is None:
        shape = _shapes[key] = Shape(spec, granted)
    return shape
