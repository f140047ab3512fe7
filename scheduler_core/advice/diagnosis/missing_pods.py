"""Why a controller has not made a pod, where its workload's status does not say."""

from collections.abc import Callable, Collection, Iterable, Iterator

from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus
from scheduler_core.advice.words import counted, some
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.workloads import DaemonSet, WorkloadRef
from scheduler_core.simulation.controllers.daemon_sets import belongs_on
from scheduler_core.simulation.kubelets import selects_node
from scheduler_core.simulation.manifests import Manifests
from scheduler_core.simulation.templates import daemon_spec

FailedCreate = Callable[[WorkloadRef], str]  # Gives the message of the workload's latest FailedCreate event, or "".


def lacks_pods(status: WorkloadStatus) -> bool:
    """Whether its controller would create a pod now, if it could."""
    waiting = status.pods > status.ready
    if status.kind == "Deployment" and status.rollout and not status.rollout.held_by and not waiting:
        return True  # Its surge pod is due, though it has as many pods as it wants.
    return bool(status.not_created) and not (status.in_order and waiting)


def foretell_refusal(ref: WorkloadRef, objects: Iterable[Object], listed: Collection[str], now: float) -> str:
    """What admission would say of the workload's next pod. It stands in for a FailedCreate event, which expires."""
    relevant = [obj for obj in objects if obj.namespace in ("", ref.namespace) and not isinstance(obj, Node)]
    manifests = Manifests(relevant, listed, now)
    workload = next((one for one in manifests.workloads if WorkloadRef.of(one) == ref), None)
    return manifests.sample(workload).refusal if workload else ""


def nodes_left_out(daemon_set: DaemonSet, nodes: Iterable[Node]) -> Iterator[str]:
    """A DaemonSet makes no pod for a node whose taint it does not tolerate, and counts none as missing."""
    spec = daemon_spec(daemon_set)
    selected = [node for node in nodes if selects_node(spec, node)]
    if not selected:
        yield "No node matches its nodeSelector and node affinity, so it makes no pods."
    if barred := [node for node in selected if not belongs_on(spec, node)]:
        taints = (taint for node in barred for taint in node.spec.taints if taint.hard)
        untolerated = sorted({str(taint) for taint in taints if not taint.tolerated_by(spec.tolerations)})
        if untolerated:
            yield (
                f"It makes no pod for {counted(len(barred), 'node')} ({some([node.name for node in barred])}), since "
                f"it does not tolerate {some(untolerated)}. Add a toleration if it should run there."
            )
