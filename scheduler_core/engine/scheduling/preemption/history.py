"""What preemption remembers from one attempt to the next."""

import re
from collections.abc import Hashable, Set
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from scheduler_core.cluster.changes import Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.lru import LruCache
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.preemption.budgets import Budgets
from scheduler_core.engine.scheduling.preemption.known_victims import KnownVictims
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.preemption import SearchResult
from scheduler_core.objects.base import find_condition
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import workload_of
from scheduler_core.policy.profile import Profile

ON_HOLD = "Preemption is on hold"  # Begins the cause of a pod whose workload may not preempt.
SPARED_SECONDS = 240  # After a pod's eviction was refused, as by a webhook, other victims are tried.
# How long after its evictions a pod may wait for other nominated pods to be bound, before it evicts again.
NOMINEE_WAIT_SECONDS = 90
FIRST_HOLD_SECONDS = 300
HOLD_REMEMBERED_SECONDS = 86_400  # After it has ended. Until then, the next hold is twice as long.
_HOLD_MESSAGE = re.compile(
    r"on hold until (?P<until>[\d: -]{19}) UTC, since pod (?P<taker>\S+ of \S+) took the room .*? on (?P<node>\S+)\."
)


@dataclass(slots=True)
class FailedSearch:
    """A search that found no victims. Like pods get its result until something that it depends on changes."""

    result: SearchResult
    triggers: frozenset[Trigger]
    lacks_room: bool
    version: int  # Of the cluster, up to which it is known to hold.


class PreemptionHold(NamedTuple):
    """A workload may not preempt for a while, since a pod that Berth did not place took the room that it freed."""

    seconds: int
    until: float
    node: str
    taker: str  # Such as "shop/web-1 of default-scheduler".

    @classmethod
    def in_status_of(cls, pod: Pod) -> "PreemptionHold | None":
        """Reads `message` back, so that a hold outlasts a restart or a change of leader."""
        condition = pod.scheduled_condition
        if not (found := _HOLD_MESSAGE.search(condition.message) if condition else None):
            return None
        try:
            until = datetime.fromisoformat(f"{found['until']}Z").timestamp()
        except ValueError:
            return None
        return cls(FIRST_HOLD_SECONDS, until, found["node"], found["taker"])

    @property
    def cause(self) -> str:
        return f"{ON_HOLD}: {self.taker} took the freed room"

    @property
    def message(self) -> str:
        return (
            f"on hold until {datetime.fromtimestamp(self.until, UTC):%Y-%m-%d %H:%M:%S} UTC, since pod "
            f"{self.taker} took the room that an earlier preemption freed on {self.node}."
        )


class EvictionHistory:
    def __init__(self, cluster: Cluster, on_trial: Set[str] = frozenset()) -> None:
        self._cluster = cluster
        self.paused = False
        self.budgets = Budgets(cluster)
        self.evicted: set[str] = set()  # UIDs, until the pods are gone, whatever the watch shows of them.
        # By the preemptor's UID, when it last had pods evicted, or else began to wait for other nominated pods.
        self.nominated_at: dict[str, float] = {}
        self.on_trial = on_trial  # UIDs of a gang's members that hold room only until the gang is decided.
        self.failed_searches = LruCache(256)
        self.known_victims = KnownVictims(cluster)
        self._spared_until: dict[str, float] = {}
        self._holds: dict[Hashable, PreemptionHold] = {}

    def forget(self, uid: str) -> None:
        self.evicted.discard(uid)
        self.nominated_at.pop(uid, None)
        self._spared_until.pop(uid, None)

    def spare(self, victim: Pod) -> None:
        self._spared_until[victim.uid] = self._cluster.now + SPARED_SECONDS

    def spared(self) -> dict[str, float]:
        """By UID, until when each pod is not to be a victim."""
        return {uid: until for uid, until in self._spared_until.items() if until > self._cluster.now}

    def start_hold(self, preemptor: Pod, node: str, taker: Pod) -> None:
        now = self._cluster.now
        self._holds = {key: hold for key, hold in self._holds.items() if hold.until + HOLD_REMEMBERED_SECONDS > now}
        last = self._holds.get(_workload(preemptor))
        if last is None or last.until <= now:  # Replicas that lose their room together count once.
            seconds = 2 * last.seconds if last else FIRST_HOLD_SECONDS
            named = f"{taker.key} of {taker.spec.scheduler_name}"
            self._holds[_workload(preemptor)] = PreemptionHold(seconds, now + seconds, node, named)

    def hold_on(self, pod: Pod) -> PreemptionHold | None:
        hold = self._holds.get(_workload(pod)) if self._holds else None
        if hold is None and (hold := PreemptionHold.in_status_of(pod)):
            self._holds[_workload(pod)] = hold
        return hold if hold and hold.until > self._cluster.now else None

    def row_of_awaited_victims(self, verdict: Verdict) -> int | None:
        """The pod's nominated node, while victims are still leaving it and the pod could use it afterwards."""
        nominated = self._cluster.nominator.by_uid.get(verdict.pod.uid)
        if nominated is None or verdict.hopeless[nominated.row]:
            return None
        return nominated.row if self.has_victims_on(nominated.row, verdict.pod) else None

    def waits_for_nominees_until(self, verdict: Verdict, profile: Profile) -> float | None:
        """For a pod whose room is ready, and which would fit there if the other nominated pods were bound first."""
        pod, cluster = verdict.pod, self._cluster
        nominated = cluster.nominator.by_uid.get(pod.uid)
        until = self.nominated_at.get(pod.uid, -inf) + NOMINEE_WAIT_SECONDS
        if nominated is None or until <= cluster.now:
            return None
        if any(failure.nodes[nominated.row] and not failure.plugin.spans_nodes for failure in verdict.failed):
            return None  # As while its own victims end, which needs no second run of the filters.
        return until if run_filters(pod, profile.with_nominees_as_bound, cluster)[1][nominated.row] else None

    def start_waiting_for_nominees(self, pod: Pod) -> float | None:
        """Returns until when, or None if the pod has waited long enough before."""
        until = self.nominated_at.setdefault(pod.uid, self._cluster.now) + NOMINEE_WAIT_SECONDS
        return until if until > self._cluster.now else None

    def has_victims_on(self, row: int, preemptor: Pod) -> bool:
        return self._cluster.is_freeing_devices_on(row) or any(
            uid in self.evicted or (other.priority < preemptor.priority and self.is_victim(other))
            for uid, other in self._cluster.placed.by_row[row].items()
        )

    def is_evicting_on(self, row: int) -> bool:
        """Whether the watch has yet to show some victim on the node leaving."""
        return any(uid in self.evicted and not pod.deleting for uid, pod in self._cluster.placed.by_row[row].items())

    def is_victim(self, pod: Pod) -> bool:
        if pod.uid in self.evicted:
            return True
        mark = find_condition(pod.status.conditions, "DisruptionTarget")
        return pod.deleting and mark is not None and mark.reason == "PreemptionByScheduler"


def _workload(pod: Pod) -> Hashable:
    return workload_of(pod) or pod.key
