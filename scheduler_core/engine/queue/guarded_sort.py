"""Keeps the queue going when a QueueSort plugin raises.

Such an error belongs to no pod's attempt, so it would otherwise end the scheduling loop. The hook's default answers in
the plugin's place, which puts pods in order of priority.
"""

import logging
from collections.abc import Callable, Hashable, Sequence

from scheduler_core.cluster.changes import UseFell
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.hooks import LineOrder, QueueSort
from scheduler_core.framework.results import QueueStanding
from scheduler_core.objects.pod import Pod

log = logging.getLogger(__name__)


class GuardedSort(QueueSort):
    def __init__(self, plugin: QueueSort) -> None:
        self._plugin = plugin
        self._logged: set[str] = set()

    def line_of(self, pod: Pod, cluster: Cluster) -> Hashable:
        try:
            return self._plugin.line_of(pod, cluster)
        except Exception:
            self._log_failure("line_of")
            return super().line_of(pod, cluster)

    def new_order(self, cluster: Cluster) -> LineOrder:
        try:
            return _GuardedOrder(self._plugin.new_order(cluster), self._log_failure)
        except Exception:
            self._log_failure("new_order")
            return super().new_order(cluster)

    def queues_of(self, pod: Pod, cluster: Cluster) -> Sequence[str]:
        try:
            return self._plugin.queues_of(pod, cluster)
        except Exception:
            self._log_failure("queues_of")
            return super().queues_of(pod, cluster)

    def has_fallen_enough(self, trigger: UseFell, pod: Pod, cluster: Cluster) -> bool:
        try:
            return self._plugin.has_fallen_enough(trigger, pod, cluster)
        except Exception:
            self._log_failure("has_fallen_enough")
            return super().has_fallen_enough(trigger, pod, cluster)

    def standings(self, cluster: Cluster) -> list[QueueStanding]:
        try:
            return self._plugin.standings(cluster)
        except Exception:
            self._log_failure("standings")
            return super().standings(cluster)

    def _log_failure(self, hook: str) -> None:
        """Once for each hook and policy revision, since every pod's turn may meet the same error."""
        if hook not in self._logged:
            self._logged.add(hook)
            log.exception("%s failed in %s. Berth goes on without its answer.", self._plugin.name, hook)


class _GuardedOrder(LineOrder):
    def __init__(self, order: LineOrder, log_failure: Callable[[str], None]) -> None:
        super().__init__()
        self._order, self._log_failure = order, log_failure

    def set_head(self, line: Hashable, pod: Pod | None) -> None:
        super().set_head(line, pod)
        try:
            self._order.set_head(line, pod)
        except Exception:
            self._log_failure("its order of lines")

    def next_line(self) -> Hashable:
        try:
            if (line := self._order.next_line()) not in self.heads:
                raise LookupError(f"no pod waits in the line {line!r}")
        except Exception:
            self._log_failure("its order of lines")
            return super().next_line()
        return line
