from collections.abc import Iterator
from functools import lru_cache

from scheduler_core.cluster.changes import ChangeKind, PodChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.measures import Holding
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import ANY_ADDRESS, HostPort

SOME_ADDRESS = ""  # Every port is also filed under this, for pods that want the port on all addresses.
MOST_PORTS_NAMED = 3


class HostPorts(PodIndex[HostPort]):
    @staticmethod
    def keys_of(pod: Pod) -> list[HostPort]:
        return [key for port in pod.shape.host_ports for key in (port, port._replace(address=SOME_ADDRESS))]


class NodePorts(Filter):
    """Keeps a pod off nodes where one of its host ports is taken."""

    retry_on = (ChangeKind.POD_REMOVED,)
    indexes = (HostPorts,)

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        if not (ports := pod.shape.host_ports):
            return
        clashes = _clashes_with(ports)

        def detail(row: int) -> str:
            holders = {key: other.key for other in infos.pods_on(row) for key in HostPorts.keys_of(other)}
            taken = [
                f"port {port.number}/{port.protocol} is taken by {holders[key]}"
                for port in ports
                for key in _keys_that_clash(port)
                if key in holders
            ]
            return "; ".join(taken[:MOST_PORTS_NAMED])

        yield Rejection(
            infos.count(clashes).on_node > 0,
            "node(s) didn't have free ports for the requested pod ports",
            detail,
            eviction_helps=True,
            retry_on=(PodChange(ChangeKind.POD_REMOVED, clashes),),
            code=Code.HOST_PORT,
        )


@lru_cache(maxsize=256)
def _clashes_with(ports: tuple[HostPort, ...]) -> Holding:
    return Holding.any_of(HostPorts, (key for port in ports for key in _keys_that_clash(port)))


def _keys_that_clash(port: HostPort) -> tuple[HostPort, ...]:
    if port.address == ANY_ADDRESS:
        return (port._replace(address=SOME_ADDRESS),)
    return port, port._replace(address=ANY_ADDRESS)
