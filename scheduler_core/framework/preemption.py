"""What a PostFilter plugin may ask of the engine. The plugin says whom a pod may evict, and the engine searches."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import ClassVar, NamedTuple, Protocol

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import Trigger
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import Sliced
from scheduler_core.cluster.store import Write
from scheduler_core.objects.pod import Pod

NOT_STARTED = 1e11  # Later than any start. Among the pods that have not started, their creation decides.


class VictimRule(NamedTuple):
    """Which pods may be evicted."""

    below_priority: int
    schedulers: frozenset[str] | None = None  # Only the pods of these, if given.
    only: Callable[[Pod], bool] | None = None  # A further test of each pod. With it, `below_priority` may be any.
    youngest_first: bool = False  # Whether victims' ages count before their number when nodes are compared.

    def admits(self, priority: int, scheduler_name: str) -> bool:
        """Whether it may admit pods of this priority and scheduler."""
        return priority < self.below_priority and (self.schedulers is None or scheduler_name in self.schedulers)

    def admits_pod(self, pod: Pod) -> bool:
        return self.admits(pod.spec.priority, pod.spec.scheduler_name) and (self.only is None or self.only(pod))


class Eviction(NamedTuple):
    """What the engine proposes to a VictimReview plugin."""

    preemptors: Sequence[Pod]  # One pod, or the members that a gang needs for its minimum.
    victims: list[Pod]  # All that are chosen for them so far, on any node.
    rule: VictimRule
    leaving: Set[str]  # The UIDs of earlier victims, which hold their room until they are gone.


def _started(pod: Pod) -> float:
    return pod.status.start_time.timestamp() if pod.status.start_time else NOT_STARTED + pod.created


def importance(pod: Pod) -> tuple[int, float, str, str]:
    """The most important pod sorts first."""
    return -pod.spec.priority, _started(pod), pod.metadata.namespace, pod.metadata.name


# kube-scheduler's tie-breaks between nodes, in the order of a candidate's `cost`.
CRITERIA = (
    "it breaks the fewest disruption budgets",
    "its most important victim has the lowest priority",
    "it needs the fewest and least important victims",
    "it needs the fewest victims",
    "its most important victim started last",
)


@dataclass
class Candidate:
    """A node where the pod fits once the victims are gone."""

    row: int
    victims: list[Pod]  # The most important first. Those that a VictimReview added may be on other nodes.
    broken_budgets: dict[str, list[str]]  # By the victim's UID.

    criteria: ClassVar[tuple[str, ...]] = CRITERIA

    @cached_property
    def cost(self) -> tuple[float, ...]:
        """The lowest wins. It is empty without victims."""
        if not (victims := self.victims):
            return ()
        # Each priority is shifted above zero, or a second victim of negative priority would make a node look better.
        weight = sum(victim.priority + (1 << 31) for victim in victims)
        return len(self.broken_budgets), victims[0].priority, weight, len(victims), -_started(victims[0])


@dataclass
class CandidateByAge(Candidate):
    """For a rule that takes the youngest first, since those lose the least work."""

    taken_along: int = 0  # How many of the victims go only because their gang does.

    criteria = (*CRITERIA[:2], "it takes the fewest other pods along", CRITERIA[4], CRITERIA[3])

    @cached_property
    def cost(self) -> tuple[float, ...]:
        if not (victims := [victim for victim in self.victims if not victim.deleting]):
            return (0, -inf, 0, -inf, 0) if self.victims else ()  # Pods that leave anyway cost nothing.
        oldest = min(map(_started, victims))
        return len(self.broken_budgets), victims[0].priority, self.taken_along, -oldest, len(victims)


# Gives the candidates that may still be chosen, and the reason for the other nodes. The function that it is given
# makes a candidate of a row and other victims, or None if they may not be evicted.
CandidateReview = Callable[
    [Sequence[Candidate], Callable[[int, list[Pod]], Candidate | None]], Sliced[tuple[list[Candidate], str]]
]


class Lack(NamedTuple):
    """How much of a limit must come free."""

    amount: int
    held: Mapping[str, int]  # By UID, how much each placed pod that counts against the limit holds.


class SearchResult(NamedTuple):
    best: Candidate | None
    why: str  # What set the best candidate above the others, or kube-scheduler's sentence on why there is none.
    candidates: int = 0
    retry_on: tuple[Trigger, ...] = ()  # Beside freed room and the pod's own triggers, what could give it a candidate.
    retry_at: float = inf


class PostFilterResult(NamedTuple):
    remark: str = ""  # Follows the first sentence of the pod's message.
    search: SearchResult | None = None
    rule: VictimRule | None = None  # Whom the pod may evict, which decides what freed room is worth waking it for.
    withheld: str = ""  # A sentence on why nobody is evicted where kube-scheduler would evict.
    right: str = ""  # Why it may evict these victims. Their events say so.
    writes: tuple[Write, ...] = ()  # Edits that may let the pod fit without any victim. They end the round.


class Handle(Protocol):
    """The engine, as a PostFilter plugin sees it while one pod is refused."""

    @property
    def cluster(self) -> Cluster: ...

    @property
    def preemptors(self) -> Sequence[Pod]:
        """The refused pod, or the members that its gang needs. `find_victims` makes room for all of them or none."""

    @property
    def own_schedulers(self) -> frozenset[str]:
        """The names of Berth's profiles."""

    @property
    def shares_cluster(self) -> bool:
        """Whether Berth places this pod beside a default scheduler, which keeps no room for Berth's nominations."""

    @property
    def pod_faults(self) -> set[str]:
        """The codes of the rejections that no choice of node could mend."""

    def refused_only_for(self, reason: str) -> Mask:
        """The nodes that pass every filter but for rejections with this reason."""

    def why_not_eligible(self) -> str:
        """Why the pod may not evict anyone just now, whatever the plugin. Empty if it may."""

    def schedulers_of_victims(self, rule: VictimRule) -> set[str]:
        """The schedulers that have placed any pod which the rule admits."""

    def find_victims(self, rule: VictimRule, min_percentage: int = 0, min_nodes: int = 1) -> Sliced[SearchResult]:
        """Compares at least this many candidates, and this share of the nodes where eviction could help."""

    def find_victims_under_limits(self, rule: VictimRule, lacks: Sequence[Lack]) -> Sliced[SearchResult]:
        """For a unit that limits hold: victims on any nodes that free enough, and any more that it needs for room."""
