"""Chooses victims that free a part of a limit. Unlike room on a node, that can come from pods anywhere."""

from collections.abc import Sequence
from typing import TypeVar

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import Sliced, Wait
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.review import Reviewer
from scheduler_core.framework.preemption import Lack, importance
from scheduler_core.objects.pod import Pod

T = TypeVar("T")

WORK_FOR_A_POD = 10


def victims_for_limits(
    lacks: Sequence[Lack], reviewer: Reviewer, history: EvictionHistory, cluster: Cluster, given: Sequence[Pod] = ()
) -> Sliced[list[Pod] | None]:
    """The least important pods that free enough, after those that are `given`. None if no allowed choice does."""

    def unmet(victims: list[Pod]) -> list[Lack]:
        return [lack for lack in lacks if sum(lack.held.get(pod.uid, 0) for pod in victims) < lack.amount]

    def is_leaving(pod: Pod) -> bool:
        return pod.deleting or pod.uid in history.evicted

    pods = []
    for uid in dict.fromkeys(uid for lack in lacks for uid in lack.held):
        if (placed := cluster.placed.by_uid.get(uid)) and (is_leaving(placed.pod) or reviewer.may_evict(placed.pod)):
            pods.append(placed.pod)
        yield WORK_FOR_A_POD
    pods.sort(key=importance, reverse=True)
    protected = history.budgets.overspent(pods)
    pods.sort(key=lambda pod: (not is_leaving(pod), pod.uid in protected))
    chosen, victims = list[Pod](), list(given)
    # A pod that takes others with it, as a gang's member does, is taken only if single pods are not enough.
    for may_widen in (False, True):
        for pod in pods:
            if not (wanted := unmet(victims)):
                break
            helps = any(lack.held.get(pod.uid) for lack in wanted)
            if helps and all(pod.uid != victim.uid for victim in victims):
                reviewed = reviewer.review([*victims, pod])
                if reviewed and (may_widen or len(reviewed) == len(victims) + 1):
                    chosen.append(pod)
                    victims = reviewed
            yield WORK_FOR_A_POD + len(victims)
    if unmet(victims):
        return None
    for pod in reversed(chosen[:-1]):  # A large victim that came later may be enough without an earlier one.
        rest = [each for each in chosen if each is not pod]
        if (reviewed := reviewer.review([*given, *rest])) and not unmet(reviewed):
            chosen, victims = rest, reviewed
        yield WORK_FOR_A_POD + len(victims)
    return victims


def without(victims: Sequence[Pod], cluster: Cluster, work: Sliced[T]) -> Sliced[T]:
    """Does each slice of the work in a transaction in which these pods are gone."""
    while True:
        with cluster.transaction():
            for victim in victims:
                cluster.remove(victim)
            try:
                done = next(work)
            except StopIteration as end:
                result: T = end.value
                return result
        yield done if isinstance(done, Wait) else done + 5 * WORK_FOR_A_POD * len(victims)
