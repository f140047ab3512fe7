"""Whether a running pod may be moved, and where the scheduler would put its replacement.

A move is an eviction, after which the pod's controller makes another. Moves are made one at a time, each once the
replacement before it is ready, so a budget that allows one eviction allows them all.
"""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.managed import is_failing
from scheduler_core.cluster.selector_index import SelectorIndex, in_namespaces, selector_labels
from scheduler_core.cluster.signature import pod_signature
from scheduler_core.engine.scheduling.cycle import judge, run_filters
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.objects.admission import ResourceQuota
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.groups import PodDisruptionBudget
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import parse_amounts
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.taints import CORDON
from scheduler_core.objects.workloads import (
    REVISION_HASH,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    is_daemon,
)
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.pace import Pace, unhurried

MOST_NODES_TRIED = 20  # For one waiting pod, of the nodes whose movable pods hold enough room.

# Only these are known to make an evicted pod again at no cost. A Job's pod loses its work, and may fail the Job.
_REPLACING: dict[str, type[ReplicaSet | ReplicationController | StatefulSet]] = {
    kind.__name__: kind for kind in (ReplicaSet, ReplicationController, StatefulSet)
}


class Move(NamedTuple):
    pod: Pod
    from_node: str
    to_node: str


class Mover:
    """The methods that place or move pods change the cluster when they succeed, so call them in a transaction.

    A pod's replacement goes by the pod's own name and UID.
    """

    def __init__(self, cluster: Cluster, policy: Policy, pace: Pace = unhurried) -> None:
        self.cluster, self._policy, self._pace = cluster, policy, pace
        self._budgets: SelectorIndex[str] = SelectorIndex()
        for budget in cluster.store[PodDisruptionBudget].values():
            self._budgets.add(budget.key, compile_selector(budget.spec.selector) & in_namespaces(budget.namespace))
        self._exceeded_quotas = {one.namespace: one for one in cluster.store[ResourceQuota].values() if _exceeded(one)}

    def why_pinned(self, pod: Pod) -> str:
        """Why the pod must not be evicted, as a clause that follows its name. It is empty if the pod may be."""
        if is_daemon(pod):
            return "belongs to its node"
        if pod.deleting:
            return "is terminating"
        if guard := pod.eviction_guard:
            return f"has the annotation {guard}"
        return self._why_not_replaced(pod) or self._why_not_evicted(pod)

    def may_move(self, pod: Pod) -> bool:
        """While its node is cordoned, which would not keep a pod that tolerates the cordon from coming back."""
        return not (self.why_pinned(pod) or pod.tolerates(CORDON))

    def budgets_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        """As the eviction API finds them. Unlike for preemption, an empty selector covers its whole namespace."""
        keys = self._budgets.matching(selector_labels(pod)) if self._budgets else ()
        return [self.cluster.store[PodDisruptionBudget][key] for key in sorted(keys)]

    def place(self, pod: Pod, among: Mask | None = None) -> str:
        """Reserves the node that the scheduler would choose for a pod that has none, and returns its name or ""."""
        profile = self._policy.profile_for(pod)
        if (row := judge(pod, profile, self.cluster, among).chosen_row) is None:
            return ""
        reserve(pod, row, profile, self.cluster)
        return self.cluster.nodes.names[row]

    def place_waiting(self, pending: Iterable[Pod] | None = None) -> list[Pod]:
        """Places each pending pod that fits, in the order of the queue. Returns the others, but for gated ones."""
        cluster, refused, full = self.cluster, [], set()
        pending = cluster.pending_pods() if pending is None else pending
        waiting = [pod for pod in pending if not (pod.uid in cluster.reserved or pod.spec.scheduling_gates)]
        for done, pod in enumerate(sorted(waiting, key=lambda pod: (-pod.priority, pod.created, pod.key))):
            self._pace("Placing the pods that fit already", done / len(waiting))
            if (signature := pod_signature(pod, cluster)) in full or not self.place(pod):
                full.add(signature)
                refused.append(pod)
        return refused

    def move(self, pod: Pod, among: Mask | None = None) -> Move | None:
        """Moves a pod that is not pinned. None if it has nowhere to go, or the scheduler would put it back."""
        cluster = self.cluster
        origin = cluster.nodes.names[cluster.placed.by_uid[pod.uid].row]
        with cluster.transaction() as transaction:
            cluster.remove(pod)
            if (node := self.place(Pod(metadata=pod.metadata, spec=pod.shape.spec), among)) in ("", origin):
                return None
            transaction.keep()
        return Move(pod, origin, node)

    def make_room(
        self, waiting: Pod, acceptable: Callable[[Move], bool] = lambda move: True, staying: Container[str] = ()
    ) -> list[Move] | None:
        """Moves pods off one node, and reserves that node for a pod that fits nowhere now. No move can be left out.

        The node counts as cordoned during the moves. `acceptable` is asked about each move just after it is made.
        `staying` has the UIDs of pods to leave alone.
        """
        cluster, best = self.cluster, None
        for tried, (row, movable) in enumerate(self._nodes_to_try(waiting, staying)):
            self._pace("Looking for pods to move", tried / MOST_NODES_TRIED)
            with cluster.transaction():
                moves = self._make_room_on(row, movable, waiting, acceptable)
            if moves and (best is None or len(moves) < best[0]):
                best = len(moves), row, movable
            if tried + 1 == MOST_NODES_TRIED or (best and best[0] == 1):
                break
        return self._make_room_on(best[1], best[2], waiting, acceptable) if best else None

    def fits_on(self, pod: Pod, row: int) -> bool:
        only = self.cluster.nodes.at_rows([row])
        return bool(run_filters(pod, self._policy.profile_for(pod), self.cluster, among=only)[1][row])

    def _why_not_replaced(self, pod: Pod) -> str:
        if (owner := pod.controller) is None:
            return "has no controller"
        if (kind := _REPLACING.get(owner.kind)) is None:
            return (
                "would lose its work" if owner.kind == "Job" else f"belongs to a {owner.kind}, which may not remake it"
            )
        if quota := self._exceeded_quotas.get(pod.namespace):
            return f"could not be remade, since the quota {quota.name} is exceeded"
        match self.cluster.store[kind].get(f"{pod.namespace}/{owner.name}"):
            case None:
                pass
            case workload if workload.deleting:
                return f"belongs to a {owner.kind} that is being deleted"
            case workload if workload.spec.template.spec.node_name:
                return "has a template that names its node"
            case StatefulSet(status=status) as workload:
                if status.update_revision and pod.labels.get(REVISION_HASH) != status.update_revision:
                    return "would be remade from a newer template"
                if workload.spec.pod_management_policy == "OrderedReady" and status.ready_replicas < status.replicas:
                    return "might not be remade, since its StatefulSet waits for a pod that is not ready"
        return ""

    def _why_not_evicted(self, pod: Pod) -> str:
        budgets = self.budgets_of(pod)
        if len(budgets) > 1:
            return f"is under several budgets: {', '.join(budget.name for budget in budgets)}"
        if budgets and not budgets[0].status.disruptions_allowed:
            return f"is under the budget {budgets[0].name}, which allows no eviction"
        return ""

    def _nodes_to_try(self, waiting: Pod, staying: Container[str]) -> Iterator[tuple[int, list[Pod]]]:
        """Each node whose movable pods hold what the waiting pod lacks there. The smallest shortage comes first."""
        cluster = self.cluster
        verdict = judge(waiting, self._policy.profile_for(waiting), cluster)
        lacking = {failure.rejection.lacks for failure in verdict.failed if failure.rejection.lacks}
        shortages = {name: np.maximum(waiting.requests.get(name, 0) - cluster.usage.free(name), 0) for name in lacking}
        gaps = np.zeros(len(cluster.nodes))
        for name, shortage in shortages.items():
            gaps += shortage / waiting.requests.get(name, 1)

        worth_trying, lacks_devices = cluster.nodes.present, cluster.nodes.none()
        for failure in verdict.failed:
            worth_trying = worth_trying & ~failure.even_if_empty
            if failure.rejection.held_by_pods is not None:
                lacks_devices |= failure.nodes
                gaps += failure.nodes * (failure.rejection.gap() if failure.rejection.gap else 0)

        def devices_held_by(pod: Pod) -> int:
            return sum(len(claim.results) for claim in cluster.claim_reservations.of(pod.uid))

        def share_held_by(pod: Pod) -> float:
            shares = (pod.requests.get(name, 0) / waiting.requests.get(name, 1) for name in sorted(lacking))
            return sum(shares) + devices_held_by(pod)

        rows = worth_trying.nonzero()[0]
        for row in rows[gaps[rows].argsort(kind="stable")].tolist():
            self._pace("Looking for pods to move", 0)
            pods = [pod for uid, pod in cluster.placed.by_row[row].items() if uid not in staying and self.may_move(pod)]
            enough = all(sum(pod.requests.get(name, 0) for pod in pods) >= shortages[name][row] for name in lacking)
            enough = enough and (not lacks_devices[row] or any(map(devices_held_by, pods)))
            if pods and enough and not is_failing(cluster.nodes[row]):
                # The first of these stay if they can, and keeping the small ones makes for few moves.
                yield row, sorted(pods, key=lambda pod: (share_held_by(pod), -pod.priority, pod.key))

    def _make_room_on(
        self, row: int, movable: list[Pod], waiting: Pod, acceptable: Callable[[Move], bool]
    ) -> list[Move] | None:
        elsewhere = ~self.cluster.nodes.at_rows([row])
        while leaving := self._in_the_way(row, movable, waiting):
            with self.cluster.transaction() as transaction:
                moves = []
                for pod in leaving:
                    if not ((move := self.move(pod, elsewhere)) and acceptable(move)):
                        movable = [other for other in movable if other is not pod]  # Others may go in its place.
                        break
                    moves.append(move)
                else:
                    if not self.place(waiting, ~elsewhere):  # A replacement may be in its way again, as in its zone.
                        return None
                    transaction.keep()
                    return moves
        return None

    def _in_the_way(self, row: int, movable: list[Pod], waiting: Pod) -> list[Pod]:
        """As in preemption: takes all the pods off, and puts back each beside which the waiting pod still fits."""
        cluster, name, leaving = self.cluster, self.cluster.nodes.names[row], []
        claims = {pod.uid: cluster.claim_reservations.of(pod.uid) for pod in movable}
        with cluster.transaction():
            for pod in movable:
                cluster.remove(pod)
            if not self.fits_on(waiting, row):
                return []
            for pod in movable:
                cluster.reserve(pod, name)
                for claim in claims[pod.uid]:  # It gets the same devices back, beside those who share them by now.
                    now = cluster.store[ResourceClaim].get(claim.key)
                    own = (each for each in claim.status.reserved_for if each.uid == pod.uid)
                    consumers = (*(now.status.reserved_for if now else ()), *own)
                    cluster.assume(pod, replace(claim, status=replace(claim.status, reserved_for=consumers)))
                if not self.fits_on(waiting, row):
                    cluster.remove(pod)
                    leaving.append(pod)
        return leaving[::-1]  # The largest has the fewest places to go, so it goes first.


def _exceeded(quota: ResourceQuota) -> bool:
    used = parse_amounts(quota.status.used)
    return any(used.get(name, 0) > amount for name, amount in parse_amounts(quota.spec.hard).items())
