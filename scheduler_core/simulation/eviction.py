"""Disruption budgets, the eviction API that enforces them, and a drain, which is its best-known client."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.selector_index import SelectorIndex, in_namespaces, selector_labels
from scheduler_core.objects.groups import BudgetStatus, PodDisruptionBudget
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.workloads import (
    Replicated,
    WorkloadRef,
    controller_of,
    count_of,
    has_template,
    is_daemon,
    replicas_of,
)
from scheduler_core.simulation.api_server import EVICTED, ApiServer
from scheduler_core.simulation.controllers.base import is_available
from scheduler_core.simulation.controllers.manager import ControllerManager
from scheduler_core.simulation.controllers.nodes import cordoned
from scheduler_core.simulation.world import WorkQueue

_WITHOUT_SCALE = ("Job", "DaemonSet")


class EvictionDenied(NamedTuple):
    budgets: list[str]  # Their keys.
    message: str


class EvictionApi:
    """It is also the disruption controller: it keeps each budget's status current, which preemption reads too."""

    def __init__(self, server: ApiServer, controllers: ControllerManager) -> None:
        self._server, self._world, self._controllers = server, server.world, controllers
        self._selectors: SelectorIndex[str] = SelectorIndex()
        self._by_labels = LruCache(4096)  # The budgets of pods with this namespace and these labels.
        self._members: dict[str, dict[str, Pod]] = defaultdict(dict)
        self._counted: set[str] = set()  # The budgets whose status is Berth's own, and not the input's.
        self._queue = WorkQueue(self._world, self._count)

    def start(self) -> None:
        budgets = self._world.all(PodDisruptionBudget)
        for budget in budgets:
            self._selectors.add(budget.key, compile_selector(budget.spec.selector) & in_namespaces(budget.namespace))
            if not budget.metadata.uid and budget.status == BudgetStatus():
                self._queue.add(budget.key)
        for pod in self._world.all(Pod) if budgets else ():
            for key in self._budgets_of(pod):
                self._members[key][pod.key] = pod
        self._world.watch(PodDisruptionBudget, self._budget_changed)
        self._world.watch(Pod, self._pod_changed)

    def evict(self, pod: Pod) -> EvictionDenied | None:
        current = self._world.current(pod)
        running = current and current.status.phase == "Running" and not current.deleting
        keys = sorted(self._budgets_of(current)) if current and running else []
        if len(keys) > 1:
            names = " and ".join(keys)
            return EvictionDenied(keys, f"The budgets {names} all select it, and the API server evicts no such pod.")
        for key in keys:
            if key not in self._counted:
                self._count(key)
            budget = self._world.get(PodDisruptionBudget, key)
            if budget and current and (current.ready or not _lets_unready_go(budget)):
                if not budget.status.disruptions_allowed:
                    return EvictionDenied(keys, self._why_none_allowed(budget))
                status = replace(budget.status, disruptions_allowed=budget.status.disruptions_allowed - 1)
                self._world.put(replace(budget, status=status))
        self._server.delete(pod, EVICTED)
        return None

    def _budgets_of(self, pod: Pod | None) -> list[str]:
        if not (pod and self._selectors):
            return []
        labels = pod.metadata.namespace, *pod.metadata.labels.items()
        return self._by_labels.get(labels, lambda: self._selectors.matching(selector_labels(pod)))

    def _budget_changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if not (old and new and new.spec == old.spec):
            self._by_labels.clear()
        if old and (new is None or new.spec != old.spec):
            self._selectors.discard(old.key)
            self._members.pop(old.key, None)
        if new and (old is None or new.spec != old.spec):
            selector = compile_selector(new.spec.selector)
            self._selectors.add(new.key, selector & in_namespaces(new.namespace))
            pods = self._world.in_namespace(new.namespace, Pod)
            self._members[new.key] = {pod.key: pod for pod in pods if selector.matches(pod.labels)}
            self._counted.discard(new.key)
            self._queue.add(new.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        before = self._budgets_of(old)
        after = before if old and new and old.metadata.labels == new.metadata.labels else self._budgets_of(new)
        if not (before or after):
            return
        if old and after is not before:
            for key in before:
                self._members[key].pop(old.key, None)
        if new:
            for key in after:
                self._members[key][new.key] = new
        # The status that the input gave stands until one of the budget's pods comes up or goes down.
        was_up, is_up = bool(old and is_available(old)), bool(new and is_available(new))
        for key in after if after is before else before + after:
            if was_up != is_up or (key in self._counted and (key in before) != (key in after)):
                self._queue.add(key)

    def _count(self, key: str) -> None:
        budget = self._world.get(PodDisruptionBudget, key)
        if budget is None:
            return
        self._counted.add(key)
        least, most_down, pods = budget.spec.min_available, budget.spec.max_unavailable, self._members[key].values()
        if most_down is not None:
            expected = self._scale_of(pods)
            desired = max(expected - count_of(most_down, expected, round_up=True), 0)
        elif least is not None:
            expected = len(pods) if isinstance(least, int) else self._scale_of(pods)
            desired = count_of(least, expected, round_up=True)
        else:
            return
        healthy = sum(map(is_available, pods))
        status = BudgetStatus(
            disruptions_allowed=max(healthy - desired, 0) if expected else 0,
            current_healthy=healthy,
            desired_healthy=desired,
            expected_pods=expected,
        )
        if status != budget.status:
            self._world.put(replace(budget, status=status))

    def _scale_of(self, pods: Iterable[Pod]) -> int:
        """The replicas that the pods' controllers want. It is 0 if one of them has no such number."""
        owners = dict.fromkeys(filter(None, map(controller_of, pods)))
        if any(owner.kind in _WITHOUT_SCALE for owner in owners):
            return 0
        return sum(map(self._replicas_of, set(map(self._controllers.top_owner, owners))))

    def _replicas_of(self, ref: WorkloadRef) -> int:
        if isinstance(workload := self._world.workload(ref), Replicated) and has_template(workload):
            return replicas_of(workload)
        return self._controllers.state_of(ref).wanted  # This walks over its pods.

    def _why_none_allowed(self, budget: PodDisruptionBudget) -> str:
        status, spec = budget.status, budget.spec
        start = f"The budget {budget.key} allows no eviction"
        if spec.min_available is None and spec.max_unavailable is None:
            return f"{start}: it has neither minAvailable nor maxUnavailable."
        if not status.expected_pods:
            return f"{start}: its pods have no controller with replicas, so it needs minAvailable as a whole number."
        return f"{start}: it needs {status.desired_healthy:,} of its pods ready, and has {status.current_healthy:,}."


def _lets_unready_go(budget: PodDisruptionBudget) -> bool:
    status = budget.status
    return (
        budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or 0 < status.desired_healthy <= status.current_healthy
    )


class Drain:
    """`kubectl drain --ignore-daemonsets --delete-emptydir-data --force`, which asks again for as long as it takes."""

    def __init__(self, server: ApiServer, api: EvictionApi, nodes: list[Node], only: list[Pod] | None = None) -> None:
        self._world, self._api = server.world, api
        self._waiting: dict[str, dict[str, tuple[Pod, str]]] = defaultdict(dict)  # By budget, and then by pod.
        self._retries = WorkQueue(self._world, self._retry)
        for node in nodes:
            self._world.put(cordoned(node))
        # They are listed once, so a pod that comes back to the node is not evicted again.
        self.pods = only or [pod for node in nodes for pod in self._world.pods_on(node.name) if not is_daemon(pod)]
        self._world.watch(PodDisruptionBudget, self._budget_changed)
        for pod in self.pods:
            self._evict(pod)

    @property
    def blocked(self) -> list[tuple[Pod, str]]:
        """The pods that are not evicted yet, each with the reason."""
        waiting = (entry for pods in self._waiting.values() for entry in pods.values())
        return [(pod, why) for pod, why in waiting if (current := self._world.current(pod)) and not current.deleting]

    def stop(self) -> None:
        self._world.unwatch(PodDisruptionBudget, self._budget_changed)

    def _evict(self, pod: Pod) -> None:
        if denied := self._api.evict(pod):
            self._waiting[denied.budgets[0]][pod.key] = pod, denied.message

    def _budget_changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if old and old.key in self._waiting:
            self._retries.add(old.key)

    def _retry(self, budget_key: str) -> None:
        for pod, _ in self._waiting.pop(budget_key, {}).values():
            self._evict(pod)
