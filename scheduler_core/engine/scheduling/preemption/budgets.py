"""How many more evictions each disruption budget allows."""

from collections.abc import Hashable, Iterable

from scheduler_core.cluster.cluster import Cluster, ClusterIndex
from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.selector_index import SelectorIndex, in_namespaces, selector_labels
from scheduler_core.objects.base import Object
from scheduler_core.objects.groups import PodDisruptionBudget
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import compile_selector

# If a budget's status has not followed an eviction by now, a replacement has made up for it.
STATUS_LAG_SECONDS = 60


class BudgetsBySelector(ClusterIndex):
    """As in kube-scheduler, an empty selector covers nothing here, and nothing covers a pod without labels."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._keys: SelectorIndex[str] = SelectorIndex()
        self.version = 0  # Counts the changes of selectors.
        self._keys_by_labels = LruCache(4096)  # Replicas have the same labels, and a search asks about thousands.

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        selectors = [each.spec.selector if isinstance(each, PodDisruptionBudget) else None for each in (old, new)]
        if (budget := new or old) and selectors[0] != selectors[1]:
            self.version += 1
            self._keys_by_labels.clear()
            self._keys.discard(budget.key)
            if selectors[1] and (selector := compile_selector(selectors[1])).requirements:
                self._keys.add(budget.key, selector & in_namespaces(budget.namespace))

    def keys_for(self, pod: Pod) -> list[str]:
        meta = pod.metadata
        labels = meta.namespace, *meta.labels, *meta.labels.values()  # Flat, for the garbage collector's sake.
        keys: list[str] | None = self._keys_by_labels.values.get(labels)
        if keys is None:
            keys = sorted(self._keys.matching(selector_labels(pod))) if meta.labels else []
            self._keys_by_labels.put(labels, keys)
        return keys

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        budgets = (self.cluster.store[PodDisruptionBudget][key] for key in self.keys_for(pod))
        return [budget for budget in budgets if pod.name not in budget.status.disrupted_pods]


class Budgets:
    """A budget's status lags, so Berth's own recent evictions put a ceiling on what it allows."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._index = cluster.index(BudgetsBySelector)
        self._ceilings: dict[str, tuple[int, float]] = {}  # By the budget's UID, with the time until which it holds.

    @property
    def work_for_a_pod(self) -> int:
        return 6 if self._cluster.store[PodDisruptionBudget] else 0

    @property
    def selectors_version(self) -> int:
        return self._index.version

    def keys_of(self, pods: Iterable[Pod]) -> frozenset[str]:
        if not self._cluster.store[PodDisruptionBudget]:
            return frozenset()
        return frozenset(key for pod in pods for key in self._index.keys_for(pod))

    def allowances(self, keys: frozenset[str]) -> Hashable:
        """Equal for as long as `overspent` gives the same answer about these budgets' pods."""
        budgets = filter(None, map(self._cluster.store[PodDisruptionBudget].get, sorted(keys)))
        return tuple((self._allowed(budget), *budget.status.disrupted_pods) for budget in budgets)

    def overspent(self, pods: list[Pod]) -> dict[str, list[str]]:
        """By pod UID, the budgets that would be broken if the pods were evicted in this order."""
        broken: dict[str, list[str]] = {}
        budgets, left = self._cluster.store[PodDisruptionBudget], dict[str, int]()
        for pod in pods if budgets else ():
            for key in self._index.keys_for(pod):
                if pod.metadata.name not in budgets[key].status.disrupted_pods:
                    left[key] = (left[key] if key in left else self._allowed(budgets[key])) - 1
                    if left[key] < 0:
                        broken.setdefault(pod.uid, []).append(key)
        return broken

    def charge(self, victims: list[Pod]) -> None:
        now = self._cluster.now
        self._ceilings = {uid: ceiling for uid, ceiling in self._ceilings.items() if ceiling[1] > now}
        for victim in victims:
            for budget in self._index.covering(victim):
                self._ceilings[budget.uid] = max(self._allowed(budget) - 1, 0), now + STATUS_LAG_SECONDS

    def refund(self, victim: Pod) -> None:
        """The victim was not evicted after all."""
        for budget in self._index.covering(victim):
            if budget.uid in self._ceilings:
                ceiling, until = self._ceilings[budget.uid]
                self._ceilings[budget.uid] = ceiling + 1, until

    def update(self, budget: PodDisruptionBudget) -> None:
        if budget.uid in self._ceilings and budget.status.disruptions_allowed <= self._ceilings[budget.uid][0]:
            del self._ceilings[budget.uid]  # The status has caught up.

    def _allowed(self, budget: PodDisruptionBudget) -> int:
        ceiling, until = self._ceilings.get(budget.uid, (0, 0.0))
        allowed = budget.status.disruptions_allowed
        return min(allowed, ceiling) if until > self._cluster.now else allowed
