"""The engine as a PostFilter plugin sees it while a gang is refused: victims make room for its minimum, or none go."""

from collections.abc import Sequence

from scheduler_core.cluster.slices import Sliced
from scheduler_core.engine.scheduling.gangs.demand import Demand, demand_of
from scheduler_core.engine.scheduling.gangs.room import find_room
from scheduler_core.engine.scheduling.preemption.handle import PreemptionHandle
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.review import Reviewer
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.preemption import SearchResult, VictimRule
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy


class GangPreemptionHandle(PreemptionHandle):
    """`verdict` is of the least important member that the gang needs, which decides whom the gang may evict."""

    def __init__(self, demand: Demand, verdict: Verdict, policy: Policy, history: EvictionHistory) -> None:
        super().__init__(verdict, policy, history)
        self._demand, self._needed = demand, demand.needed()
        nominated = filter(None, (self.cluster.nominator.by_uid.get(pod.uid) for pod in demand.pods))
        awaited = (row for _, row in nominated if history.has_victims_on(row, verdict.pod))
        self.row_of_awaited_victims = None if self.hold else next(awaited, None)

    @property
    def preemptors(self) -> Sequence[Pod]:
        return self._needed

    def find_victims(self, rule: VictimRule, min_percentage: int = 0, min_nodes: int = 1) -> Sliced[SearchResult]:
        if not self.schedulers_of_victims(rule):
            return SearchResult(None, "no pod may be evicted for the gang.")
        reviewer = Reviewer(self._needed, self._profile, rule, self.cluster, self._history)
        room = yield from find_room(self._demand, self.cluster, reviewer, self._history)
        if room is None or not room.victims.victims:
            retry_at = min(reviewer.spared.values(), default=float("inf"))
            return SearchResult(None, "no eviction would let the gang's whole minimum fit.", retry_at=retry_at)
        self.rows = room.rows
        why = f"it is one of the {len(set(room.rows.values()))} nodes where gang {self._demand.gang.name} costs least"
        return SearchResult(room.victims, why, len(room.rows))

    def _find_room(self, review: Reviewer, policy: Policy) -> Sliced[tuple[dict[str, int], list[Pod]] | None]:
        # While a limit held the gang, its demand had no node as usable.
        demand = yield from demand_of(self._demand.gang, self._demand.pods, policy, self.cluster)
        room = yield from find_room(demand, self.cluster, review, self._history)
        return room and (room.rows, room.victims.victims)
