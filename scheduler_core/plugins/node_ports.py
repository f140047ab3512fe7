from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from scheduler_core.cluster.changes import ChangeKind, PodChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.measures import Holding
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, Cost, PodEdit, RefusingNode
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import Container, Port
from scheduler_core.objects.shape import ANY_ADDRESS, HostPort, Shape

SOME_ADDRESS = ""  # Every port is also filed under this, for pods that want the port on all addresses.
MOST_PORTS_NAMED = 3
UNPRIVILEGED = range(1024, 1 << 16)


class HostPorts(PodIndex[HostPort]):
    @staticmethod
    def keys_of(pod: Pod) -> list[HostPort]:
        return [key for port in pod.shape.host_ports for key in (port, port._replace(address=SOME_ADDRESS))]


class NodePorts(Filter):
    """Keeps a pod off nodes where one of its host ports is taken."""

    retry_on = (ChangeKind.POD_REMOVED,)
    indexes = (HostPorts,)

    def concerns(self, shape: Shape) -> bool:
        return bool(shape.host_ports)

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        with_sidecars = cluster.release.counts_sidecar_ports
        if not (ports := tuple(port for port in pod.shape.host_ports if with_sidecars or not port.of_sidecar)):
            return
        clashes = _clashes_with(ports, with_sidecars)

        def detail(row: int) -> str:
            held = sorted((other.key, key) for other in infos.pods_on(row) for key in HostPorts.keys_of(other))
            holders = {key: holder for holder, key in held}
            taken = [
                f"port {port.number}/{port.protocol} is taken by {holders[key]}"
                for port in ports
                for key in _keys_that_clash(port, with_sidecars)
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

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        pod = refusing.pod
        if pod.spec.host_network:  # The program itself would have to listen on another port.
            return
        neighbours = refusing.cluster.placed.by_row[refusing.row].values()
        taken = {port.number for each in (pod, *neighbours) for port in each.shape.host_ports}
        moved: dict[int, int] = {}  # By number alone, so that 53/TCP and 53/UDP stay together.
        for old in dict.fromkeys(port.number for port in pod.shape.host_ports):
            later = chain(range(old + 1, UNPRIVILEGED.stop), UNPRIVILEGED)
            moved[old] = next((number for number in later if number not in taken), old)
            taken.add(moved[old])
        yield [tuple(_move_port(port, moved[port.number]) for port in pod.shape.host_ports)]


@lru_cache(maxsize=256)
def _clashes_with(ports: tuple[HostPort, ...], with_sidecars: bool) -> Holding:
    return Holding.any_of(HostPorts, (key for port in ports for key in _keys_that_clash(port, with_sidecars)))


def _keys_that_clash(port: HostPort, with_sidecars: bool) -> list[HostPort]:
    addresses = (SOME_ADDRESS,) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS)
    holders = (False, True) if with_sidecars else (False,)
    return [port._replace(address=address, of_sidecar=of_sidecar) for address in addresses for of_sidecar in holders]


def _move_port(old: HostPort, number: int) -> PodEdit:
    def move(port: Port) -> Port:
        clashes = (port.host_port, port.protocol or "TCP") == (old.number, old.protocol)
        return replace(port, host_port=number) if clashes else port

    def moved(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(one, ports=tuple(map(move, one.ports))) for one in containers)

    return PodEdit(
        slot=("port", old.protocol, old.number),
        cost=Cost.HOST_PORT,
        summary=f"change the host port {old.number}/{old.protocol} to {number}",
        gives_up=f"Clients that use port {old.number} are cut off until they use {number}.",
        apply=lambda spec: replace(
            spec, containers=moved(spec.containers), init_containers=moved(spec.init_containers)
        ),
    )
