"""How many more evictions each disruption budget allows."""

from typing import NamedTuple

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.groups import PodDisruptionBudget
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector, compile_selector

# If a budget's status has not followed an eviction by now, a replacement has made up for it.
STATUS_LAG_SECONDS = 60


class Budget(NamedTuple):
    source: PodDisruptionBudget
    selector: Selector
    allowed: int

    def covers(self, pod: Pod) -> bool:
        # As in kube-scheduler, an empty selector covers nothing here, and nothing covers a pod without labels.
        return (
            bool(self.selector.requirements and pod.labels)
            and self.selector.matches(pod.labels)
            and pod.name not in self.source.status.disrupted_pods
        )


class Budgets:
    """A budget's status lags, so Berth's own recent evictions put a ceiling on what it allows."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ceilings: dict[str, tuple[int, float]] = {}

    def by_namespace(self) -> dict[str, list[Budget]]:
        self._ceilings = {uid: ceiling for uid, ceiling in self._ceilings.items() if ceiling[1] > self._cluster.now}
        budgets: dict[str, list[Budget]] = {}
        for source in self._cluster.store[PodDisruptionBudget].values():
            allowed = source.status.disruptions_allowed
            if source.uid in self._ceilings:
                allowed = min(allowed, self._ceilings[source.uid][0])
            budget = Budget(source, compile_selector(source.spec.selector), allowed)
            budgets.setdefault(source.namespace, []).append(budget)
        return budgets

    def charge(self, victims: list[Pod]) -> None:
        for namespace, budgets in self.by_namespace().items():
            for budget in budgets:
                if spent := sum(victim.namespace == namespace and budget.covers(victim) for victim in victims):
                    ceiling = max(budget.allowed - spent, 0)
                    self._ceilings[budget.source.uid] = ceiling, self._cluster.now + STATUS_LAG_SECONDS

    def refund(self, victim: Pod) -> None:
        """It was not evicted after all."""
        for budget in self.by_namespace().get(victim.namespace, ()):
            if budget.covers(victim) and budget.source.uid in self._ceilings:
                ceiling, until = self._ceilings[budget.source.uid]
                self._ceilings[budget.source.uid] = ceiling + 1, until

    def update(self, source: PodDisruptionBudget) -> None:
        if source.uid in self._ceilings and source.status.disruptions_allowed <= self._ceilings[source.uid][0]:
            del self._ceilings[source.uid]  # It has caught up.


def overspent(pods: list[Pod], budgets: dict[str, list[Budget]]) -> dict[str, list[str]]:
    """By pod UID, the budgets that would be broken if the pods were evicted in this order."""
    spent: dict[str, int] = {}
    broken: dict[str, list[str]] = {}
    for pod in pods:
        for budget in budgets.get(pod.namespace, ()):
            if budget.covers(pod):
                key = budget.source.key
                spent[key] = spent.get(key, 0) + 1
                if spent[key] > budget.allowed:
                    broken.setdefault(pod.uid, []).append(key)
    return broken
