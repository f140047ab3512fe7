"""What a plugin is: a class that inherits from the hooks at which it runs. They have kube-scheduler's names and order.

A plugin holds no state but its arguments, since each policy revision builds it anew and other threads share it.
Whatever it must remember of the cluster belongs in an index, which the cluster owns.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.changes import ChangeKind, UseFell
from scheduler_core.cluster.cluster import Cluster, Index
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import Sliced
from scheduler_core.cluster.spread import CompiledConstraint
from scheduler_core.cluster.store import Write
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.gangs import Gang, GangKey, Members, Topology
from scheduler_core.framework.preemption import Eviction, Handle, Lack, PostFilterResult
from scheduler_core.framework.results import Gate, PreBindStatus, QueueStanding, Rejection, Scores, Topic
from scheduler_core.objects.base import Object
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape


class Plugin:
    """The class's name is the plugin's, and its docstring is the help text in the admin."""

    Args: ClassVar[type[Any]] = Settings
    name: ClassVar[str]
    points: ClassVar[tuple[str, ...]] = ()  # The extension points at which a policy may enable it.
    reads: ClassVar[tuple[type[Object], ...]] = ()  # Berth watches these kinds, and their changes wake its pods.
    indexes: ClassVar[tuple[Index, ...]] = ()  # Built with the policy, so that no cycle has to.
    is_shared: ClassVar[bool] = False  # Once one profile enables it, all run it, with the same arguments.
    package: ClassVar[str] = ""  # With its version, for a plugin that is not Berth's.
    load_fault: ClassVar[str] = ""  # Why such a plugin could not be loaded.

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__
        cls.points = tuple(dict.fromkeys(point for base in cls.__mro__ for point in vars(base).get("points", ())))
        KINDS.register(*cls.reads)

    def __init__(self, args: Any) -> None:
        self.args = args

    def join(self, plugins: Mapping[str, "Plugin"]) -> None:
        """Called once, with all the plugins of its profile, for a plugin that builds on another's settings."""

    def warnings(self) -> Iterable[str]:
        """About arguments that are valid, and cannot be what was meant."""
        return ()

    def concerns(self, shape: Shape) -> bool:
        """False if `prepare`, the filters, `reserve` and `pre_bind` would do nothing for such pods in any cluster.

        Cycles then leave these hooks out, as kube-scheduler does after a PreFilter's Skip.
        """
        return True

    def prepare(self, pod: Pod, cluster: Cluster) -> Sliced[None] | None:
        """Work that would make the pod's cycle long, such as a first count, to be done in slices before the cycle."""
        return None


class PreEnqueue(Plugin):
    points: ClassVar[tuple[str, ...]] = ("preEnqueue",)

    def pre_enqueue(self, pod: Pod, cluster: Cluster) -> Gate | None:
        """A gated pod is asked about again when it changes, or when an object of a kind in `reads` does."""
        raise NotImplementedError


class LineOrder:
    """Picks the line whose turn it is. Whoever owns the lines owns this too, and tells it of each line's first pod."""

    def __init__(self) -> None:
        self.heads: dict[Hashable, Pod] = {}

    def set_head(self, line: Hashable, pod: Pod | None) -> None:
        """None for a line in which no pod is left."""
        if pod is None:
            del self.heads[line]
        else:
            self.heads[line] = pod

    def next_line(self) -> Hashable:
        """Asked only while there are at least two. After a change of policy, some may be the earlier policy's."""
        return max(self.heads, key=lambda line: self.heads[line].priority)


class QueueSort(Plugin):
    """Picks the next unit. Each pod waits in one line, which is in order of priority and then of arrival."""

    points: ClassVar[tuple[str, ...]] = ("queueSort",)
    goes_by_age: ClassVar[bool] = False  # Whether the pods that a new leader finds arrive in order of creation.

    def line_of(self, pod: Pod, cluster: Cluster) -> Hashable:
        return None

    def new_order(self, cluster: Cluster) -> LineOrder:
        return LineOrder()

    def queues_of(self, pod: Pod, cluster: Cluster) -> Sequence[str]:
        """The queues whose use counts the pod, its own first."""
        return ()

    def has_fallen_enough(self, trigger: UseFell, pod: Pod, cluster: Cluster) -> bool:
        """Asked about a pod that waits for this trigger, after another pod has left the trigger's queue."""
        return True

    def is_below_guarantee(self, pod: Pod, cluster: Cluster) -> bool:
        """Such a unit goes before a gang for which room is kept, unless that gang's queue is below its own too."""
        return False

    def is_owed_devices(self, pod: Pod, cluster: Cluster) -> bool:
        """Whether the pod may evict for devices, since its queue is guaranteed more of their class."""
        return False

    def lacks(self, pod: Pod, cluster: Cluster) -> list[Lack]:
        """For each limit that holds the pod's unit, how much must come free."""
        return []

    def standings(self, cluster: Cluster) -> list[QueueStanding]:
        return []


class Filter(Plugin):
    points: ClassVar[tuple[str, ...]] = ("preFilter", "filter")
    retry_on: ClassVar[tuple[ChangeKind, ...]]  # Beside a new node, the changes that could reverse its rejections.
    topic: ClassVar[Topic | None] = None
    spans_nodes: ClassVar[bool] = False  # Whether the pods on one node can decide the rule for another.
    is_root_cause: ClassVar[bool] = False  # Whether other filters' rejections of the same nodes are its symptoms.
    counts_every_reason: ClassVar[bool] = False  # Else a pod's message counts only its first reason for a node.

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterable[Rejection]:
        """In a pod's message, these come before the rejections of any plugin's `filter`."""
        return ()

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterable[Rejection]:
        """Count pods through `infos`, which adds nominated pods and leaves out those that preemption would evict."""
        return ()

    def remedies(self, refusing: RefusingNode) -> Iterable[Choice]:
        """For a node that this plugin rejects: the alternatives for each obstacle there.

        They may do more than is needed, since the search tries each and drops the parts that the pod fits without.
        """
        return ()

    def slots(self, pod: Pod, cluster: Cluster, emptied: Mask | None) -> Column | None:
        """At most how many replicas each node has room for under this rule, if the nodes of `emptied` had no pods.

        A gang's topology domains are ranked by this and by requests. None sets no bound.
        """
        return None

    def spread_of(self, pod: Pod, cluster: Cluster) -> Sequence[CompiledConstraint]:
        """The constraints by which this plugin spreads the pod, strictest first. Rebalancing restores them."""
        return ()

    @property
    def counts_pods(self) -> bool:
        return ChangeKind.POD_REMOVED in self.retry_on or ChangeKind.POD_ADDED in self.retry_on


class PostFilter(Plugin):
    points: ClassVar[tuple[str, ...]] = ("postFilter",)
    goes_first: ClassVar[bool] = False  # Before the others, wherever the policy lists it.

    def post_filter(self, pod: Pod, handle: Handle) -> Sliced[PostFilterResult]:
        """For a pod that fits nowhere. The first plugin to find a candidate ends the round."""
        raise NotImplementedError


class VictimReview(Plugin):
    """Has a say in every set of victims, whichever plugin asked for them. It runs wherever the plugin is enabled."""

    def has_a_say(self, cluster: Cluster) -> bool:
        """False if it would accept any victims as they are, so that a search need not ask about each node's."""
        return True

    def review_victims(self, eviction: Eviction, cluster: Cluster) -> list[Pod] | None:
        """Returns the victims, followed by any pods that must go with them, or None to forbid the eviction.

        After one plugin has added pods, all are asked again. After a veto the engine looks for other victims.
        """
        raise NotImplementedError


class Grouping(Filter):
    """Tells the engine which pods form a gang. Its filter refuses a member whose gang is not defined yet."""

    @property
    def reserve_after(self) -> float:
        """How many seconds a gang waits before room is kept for it."""
        raise NotImplementedError

    def gang_key(self, pod: Pod) -> GangKey | None:
        """The group that the pod names, whether or not that is a gang."""
        raise NotImplementedError

    def gang_of(self, pod: Pod, cluster: Cluster) -> Gang | None:
        """The cost must not grow with the gang, since each member asks."""
        raise NotImplementedError

    def members_of_gangs(self, cluster: Cluster) -> Collection[Members]:
        raise NotImplementedError

    def role_of(self, pod: Pod) -> str:
        return ""

    def topologies_of(self, pod: Pod, cluster: Cluster) -> tuple[Topology, ...]:
        """The engine chooses the domains. The filter must keep later members in a required one."""
        return ()

    def with_outcome(self, key: GangKey, why_waiting: str, cluster: Cluster) -> Object | None:
        """The gang's own object, edited to say why the gang waits or else that it is placed, if it needs the edit."""
        return None

    def admitted(self, group: Object, scheduler_name: str) -> Object | None:
        """An object of a kind in `reads`, edited so that its controller makes the pods, if it needs the edit."""
        return None


class Score(Plugin):
    points: ClassVar[tuple[str, ...]] = ("preScore", "score")

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        """`rows` are the feasible nodes, of which there is at least one. None skips the pod."""
        raise NotImplementedError


class Reserve(Plugin):
    points: ClassVar[tuple[str, ...]] = ("reserve",)

    def reserve(self, pod: Pod, row: int, cluster: Cluster) -> None:
        """Takes what the pod needs beside room, with `cluster.assume`. The engine writes those edits before PreBind."""
        raise NotImplementedError

    def unreserve(self, pod: Pod, written: tuple[Write, ...], cluster: Cluster) -> Iterable[Object]:
        """The pod has given up its node after these edits were written. Returns the objects as they should now be."""
        return ()


class PreBind(Plugin):
    points: ClassVar[tuple[str, ...]] = ("preBind",)
    subject: ClassVar[str]  # What a pod waits for, as in "Waiting for volumes".
    failure: ClassVar[str]  # The cause that a pod shows when the wait fails.

    @property
    def timeout(self) -> float:
        """How many seconds a pod may keep its node while it waits."""
        raise NotImplementedError

    def pre_bind(self, pod: Pod, node: str, cluster: Cluster) -> PreBindStatus:
        """While the pod waits, this is asked again every second, and when an object of a kind in `reads` changes."""
        raise NotImplementedError
