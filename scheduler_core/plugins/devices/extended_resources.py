"""The requests of the claim that stands for a pod's extended resources, under the names that kube-scheduler gives."""

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.devices import DeviceRequest, ExactDeviceRequest, RequestMapping
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import parse_quantity
from scheduler_core.plugins.devices.inventory import DeviceInventory


def requests_for(pod: Pod, resources: list[str], cluster: Cluster) -> tuple[list[DeviceRequest], list[RequestMapping]]:
    """The mappings tell the kubelet which requests serve each container."""
    requests, mappings = [], []
    for resource in resources:
        backing = cluster.index(DeviceInventory).class_backing(resource)
        assert backing is not None
        counts, served = _counts(pod, resource, cluster.release.init_containers_reuse_devices)
        for name, count in counts.items():
            exactly = ExactDeviceRequest(device_class_name=backing.name, count=count)
            requests.append(DeviceRequest(name=name, exactly=exactly))
        mappings += [RequestMapping(container, resource, name) for container, names in served.items() for name in names]
    return sorted(requests, key=lambda request: request.name), mappings


def _counts(pod: Pod, resource: str, reuse: bool) -> tuple[dict[str, int], dict[str, list[str]]]:
    """The count of each request, and the requests of each container.

    With `reuse`, an init container takes the devices of containers that start only after it has ended. One more
    request, which init containers share, has what those lack.
    """
    lasting: dict[int, tuple[str, int]] = {}  # By the container's number: its request's name, and the count.
    ending: dict[int, tuple[str, int]] = {}
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    for number, container in enumerate(containers):
        asked = container.resources.requests
        if count := parse_quantity(resource, asked.get(resource, 0)):
            ends = reuse and number < len(pod.spec.init_containers) and container.restart_policy != "Always"
            name = f"container-{number}-request-{sorted(asked).index(resource)}"
            (ending if ends else lasting)[number] = name, count
    counts = dict(lasting.values())
    served = {containers[number].name: [name] for number, (name, _) in lasting.items()}
    lacking: dict[int, int] = {}
    for number, (_, count) in ending.items():
        borrowed = served[containers[number].name] = []
        for later, (name, theirs) in lasting.items():
            if later > number and count > 0:
                borrowed.append(name)
                count -= theirs
        if count > 0:
            lacking[number] = count
    if lacking:
        neediest = max(lacking, key=lacking.__getitem__)
        counts[shared := ending[neediest][0]] = lacking[neediest]
        for number in lacking:
            served[containers[number].name].append(shared)
    return counts, served
