"""What the hooks return to the engine."""

from collections.abc import Callable
from enum import StrEnum, auto
from math import inf
from typing import NamedTuple

import msgspec

from scheduler_core.cluster.arrays import Column, Mask, Reals
from scheduler_core.cluster.changes import PodChange, Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Measure
from scheduler_core.objects.quantity import Amounts

MAX_SCORE = 100


class Gate(NamedTuple):
    """Why a pod may not be tried yet."""

    cause: str  # A few words, by which pages group pods.
    message: str
    retry_on: tuple[Trigger, ...] = ()  # If given, these stand for the kinds that the plugin reads.


class Rejection(NamedTuple):
    """One reason, and the nodes to which it applies. The callables read the live cluster, and only when asked."""

    nodes: Mask
    reason: str  # It goes into pod status and events, in kube-scheduler's words where it has any.
    detail: Callable[[int], str]  # The numbers and names behind the reason, for one row.
    eviction_helps: bool | Callable[[], Mask] = False  # False is kube-scheduler's UnschedulableAndUnresolvable.
    gap: Callable[[], Reals] | None = None  # How badly each of its nodes misses, from 0 to 1.
    whole_pod: bool = False
    lacks: str = ""  # The resource of which the nodes have too little free. Only freed room then wakes the pod.
    retry_on: tuple[Trigger, ...] = ()  # If given, these stand for the plugin's own triggers about pods and objects.
    until: float = inf  # When the mere passing of time may reverse it.
    code: str = ""  # One of `codes.Code`. For any other, answers show the reason and the detail as they are.
    summary: Callable[[], str] | None = None  # Read in place of the details, if it applies to every node.
    older_reason: Callable[[int], str] | None = None  # For a row, where an older release's message has other words.
    held_by_pods: Mask | None = None  # Where running pods hold what it lacks, whether or not it may evict them for it.

    @property
    def measures(self) -> list[Measure]:
        """What the rule counts of other pods, if its triggers say so."""
        return list(dict.fromkeys(trigger.measure for trigger in self.retry_on if isinstance(trigger, PodChange)))


def reject_pod(
    cluster: Cluster, reason: str, detail: str = "", retry_on: tuple[Trigger, ...] = (), code: str = ""
) -> Rejection:
    """For a fault that no choice of node could mend."""
    return Rejection(cluster.nodes.present, reason, lambda row: detail, whole_pod=True, retry_on=retry_on, code=code)


class Topic(StrEnum):
    """The questions by which an answer narrows down the nodes that a pod is meant for, in order."""

    PINNED = auto()  # Does the pod name its node?
    SELECTED = auto()  # Which nodes have the labels that it asks for?
    EQUIPPED = auto()  # Which offer its extended resources at all?
    IN_REACH = auto()  # Which can reach its volumes?
    ADMITTING = auto()  # Which are healthy, uncordoned and tolerated?


class Scores(msgspec.Struct, gc=False):
    """One value for each feasible node, or a single value for all of them."""

    raw: Column | int
    normalised: Column | int
    remark: str = ""  # It follows the plugin's name wherever the scores are shown.


def share_of_best(raw: Column) -> Column | int:
    best = int(raw.max())
    return raw * MAX_SCORE // best if best else 0


class QueueStanding(NamedTuple):
    """One queue at one instant. Its use and share include the queues below it."""

    name: str
    parent: str
    weight: float
    guarantee: Amounts
    limit: Amounts
    use: Amounts
    share: float  # The largest part that it uses of any one of the cluster's resources.
    waiting: int  # Its own pods.


class PreBindStatus(NamedTuple):
    """With neither text, the pod may be bound."""

    waiting_for: str = ""  # Such as the names of claims.
    error: str = ""  # The pod gives up its node, and is tried again.
