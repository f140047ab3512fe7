"""What a rule is. It is written once, and serves scheduling, explaining, preemption, fixes and what-if."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import msgspec

from scheduler_core.cluster.arrays import Column, Mask, Reals, Rows
from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod

MAX_SCORE = 100


class Settings(msgspec.Struct, rename="camel", kw_only=True):
    """A part of a policy."""


class Rejection(NamedTuple):
    """One reason, and the nodes to which it applies. The callables read the live cluster, and only when asked."""

    nodes: Mask
    reason: str  # It goes into pod status and events, in kube-scheduler's words where it has any.
    detail: Callable[[int], str]  # The numbers and names behind the reason, for one row.
    eviction_helps: bool | Callable[[], Mask] = False
    gap: Callable[[], Reals] | None = None  # How badly each of its nodes misses, from 0 to 1.
    whole_pod: bool = False


def reject_pod(cluster: Cluster, reason: str, detail: str = "") -> Rejection:
    """For a fault that no choice of node could mend."""
    return Rejection(cluster.nodes.present, reason, lambda row: detail, whole_pod=True)


class Scores(NamedTuple):
    """One value for each feasible node, or a single value for all of them."""

    raw: Column | int
    normalised: Column | int


def share_of_best(raw: Column) -> Column | int:
    best = int(raw.max())
    return raw * MAX_SCORE // best if best else 0


class Plugin:
    """The class's name is the plugin's, and its docstring is the help text in the admin."""

    Args: ClassVar[type[Any]] = Settings
    name: ClassVar[str]
    points: ClassVar[tuple[str, ...]] = ()  # The extension points at which a policy may enable it.

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__
        cls.points = tuple(dict.fromkeys(point for base in cls.__mro__ for point in vars(base).get("points", ())))

    def __init__(self, args: Any) -> None:
        self.args = args


class Filter(Plugin):
    points: ClassVar[tuple[str, ...]] = ("preFilter", "filter")

    retry_on: ClassVar[Change]  # Beside a new node, the changes that could reverse one of its rejections.
    counts_every_reason: ClassVar[bool] = False  # Else a pod's message counts only its first reason for a node.

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterable[Rejection]:
        """kube-scheduler's PreFilter: in a pod's message, these come before the rejections of any plugin."""
        return ()

    def filter(self, pod: Pod, cluster: Cluster) -> Iterable[Rejection]:
        return ()

    def spans_nodes(self, pod: Pod, cluster: Cluster) -> bool:
        """Whether the pods on one node can decide this rule for another."""
        return False


class Scorer(Plugin):
    points: ClassVar[tuple[str, ...]] = ("preScore", "score")

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        """`rows` are the feasible nodes, of which there is at least one. None skips the pod."""
        raise NotImplementedError
