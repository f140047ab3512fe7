from collections.abc import Iterator

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import ANY_ADDRESS, HostPort
from scheduler_core.plugins.base import Filter, Rejection


class NodePorts(Filter):
    """Keeps a pod off nodes where one of its host ports is taken."""

    retry_on = Change.POD_REMOVED

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        for port in pod.shape.host_ports:
            yield _clash(port, cluster)


def _clash(port: HostPort, cluster: Cluster) -> Rejection:
    placed = cluster.placed

    def detail(row: int) -> str:
        holders = (pod.key for pod in placed.by_row[row].values() if any(map(port.overlaps, pod.shape.host_ports)))
        return f"port {port.number}/{port.protocol} is taken by {min(holders, default='a nominated pod')}"

    taken: Mask
    if port.address == ANY_ADDRESS:
        taken = placed.ports_on_any_address.column((port.protocol, port.number)) > 0
    else:
        taken = placed.ports.column(port) + placed.ports.column(port._replace(address=ANY_ADDRESS)) > 0
    return Rejection(taken, "node(s) didn't have free ports for the requested pod ports", detail, eviction_helps=True)
