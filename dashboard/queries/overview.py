"""Whether scheduling is healthy."""

from dataclasses import dataclass
from datetime import datetime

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

    @classmethod
    def read(cls) -> "Overview":
        return cls(Situation.read(), causes(), count_nodes())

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

    @property
    def causes_by_urgency(self) -> list[CauseCount]:
        """Holds on preemption come first, since they mean that pods were evicted in vain. Then the commonest."""
        return sorted(self.causes, key=lambda one: not one.cause.startswith(ON_HOLD))

    def _count(self, *states: PodState) -> int:
        return sum(cause.pods for cause in self.causes if cause.state in states)
