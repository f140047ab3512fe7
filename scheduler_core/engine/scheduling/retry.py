"""Works out, from the rules that a pod failed, which changes are worth another attempt."""

from collections.abc import Iterable
from math import inf

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import POD_CHANGES, ChangeKind, PodChange, Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Requested
from scheduler_core.engine.queue.wake_condition import RoomNeed, WakeCondition
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.preemption import VictimRule
from scheduler_core.policy.profile import is_stock


def triggers_of(failed: Iterable[FailedFilter]) -> set[Trigger]:
    """Freed room is not among them, since the queue offers that to one pod at a time."""
    triggers: set[Trigger] = {ChangeKind.NODE_ADDED}
    for plugin, rejection, _, _ in failed:
        triggers.update(kind for kind in plugin.retry_on if kind not in POD_CHANGES)
        if not rejection.lacks:
            triggers.update(rejection.retry_on or (*plugin.retry_on, *plugin.reads))
    return triggers


def barred_nodes(failed: Iterable[FailedFilter], cluster: Cluster) -> Mask:
    """The nodes that refuse the pod whichever other pods come or go."""
    barred = cluster.nodes.none()
    for failure in failed:
        if failure.rejection.lacks or failure.rejection.held_by_pods is not None:
            barred |= failure.beyond_eviction
        elif not any(map(_is_about_pods, triggers_of([failure]))):
            barred |= failure.nodes
    return barred


def wake_condition(verdict: Verdict, rule: VictimRule | None = None) -> WakeCondition:
    """For a refused pod. With `rule`, it is also woken by room that is enough only together with its victims'."""
    nodes, failed = verdict.cluster.nodes, verdict.failed
    lacking, otherwise, until = nodes.none(), nodes.none(), inf
    for failure in failed:
        until = min(until, failure.rejection.until)
        if failure.rejection.lacks:
            lacking |= failure.nodes
        else:
            otherwise |= failure.nodes
    triggers = triggers_of(failed)
    # kube-scheduler's rules read nothing but the cluster. Another plugin may depend on more than it has said.
    stock = [failure for failure in failed if is_stock(failure.plugin)]
    is_certain = len(stock) == len(failed)
    if np.count_nonzero(barred_nodes(failed, verdict.cluster)) == nodes.count:
        # Pods come and go all day, and none of them can matter to this one.
        is_certain = is_certain or np.count_nonzero(barred_nodes(stock, verdict.cluster)) == nodes.count
        others = frozenset(trigger for trigger in triggers if not _is_about_pods(trigger))
        return WakeCondition(others, None, until, frozenset(POD_CHANGES) if is_certain else None)
    room = None
    if np.count_nonzero(lacking):
        checked = (measure.resource for measure in verdict.infos.measures if isinstance(measure, Requested))
        requests = {resource: verdict.pod.requests.get(resource, 0) for resource in checked}
        preemptible = np.packbits(lacking & ~verdict.hopeless).tobytes() if rule else b""
        room = RoomNeed(requests, np.packbits(lacking & ~otherwise).tobytes(), preemptible, rule)
    return WakeCondition(frozenset(triggers), room, until, frozenset() if is_certain else None)


def _is_about_pods(trigger: Trigger) -> bool:
    return isinstance(trigger, PodChange) or trigger in POD_CHANGES
