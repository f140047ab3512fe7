"""Whether scheduling is healthy."""

from dataclasses import dataclass
from datetime import datetime

from dashboard.queries.activity import LastHour, last_hour
from dashboard.queries.nodes import NodeCounts, count_nodes
from dashboard.queries.pods import CauseCount, causes
from dashboard.queries.situation import Situation
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.engine.scheduling.preemption.history import ON_HOLD
from scheduler_core.models.mirror import PENDING_STATES


@dataclass
class Overview:
    situation: Situation
    causes: list[CauseCount]
    nodes: NodeCounts
    hour: LastHour

    @classmethod
    def read(cls) -> "Overview":
        return cls(Situation.read(), causes(), count_nodes(), last_hour())

    @property
    def pending(self) -> int:
        return self._count(*PENDING_STATES)

    @property
    def stuck(self) -> int:
        return self._count(PodState.UNSCHEDULABLE, PodState.ERROR)

    @property
    def not_started(self) -> int:
        return self._count(PodState.NOT_STARTED)

    @property
    def oldest_pending(self) -> datetime | None:
        return min((cause.oldest for cause in self.causes if cause.state in PENDING_STATES), default=None)

    def main_causes(self, limit: int) -> list[CauseCount]:
        """Holds on preemption, which mean that pods were evicted in vain, and then the commonest other causes."""
        holds = [one for one in self.causes if one.cause.startswith(ON_HOLD)]
        others = [one for one in self.causes if not one.cause.startswith(ON_HOLD)]
        return holds[:limit] + others[:limit]

    def _count(self, *states: PodState) -> int:
        return sum(cause.pods for cause in self.causes if cause.state in states)
