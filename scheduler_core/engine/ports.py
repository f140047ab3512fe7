"""What the engine and a source of a cluster ask of each other. All calls are made on the loop's thread."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple, Protocol, TypeVar

from scheduler_core.cluster.store import Write as Write
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.extenders import Extender

T = TypeVar("T")

Clock = Callable[[], float]  # Seconds since the epoch.


class Result(Enum):
    DONE = auto()
    OBSOLETE = auto()  # The pod was deleted, recreated or bound by someone else. The watch will tell.
    FAILED = auto()  # It is certain that nothing was written.


class Reply(NamedTuple):
    result: Result
    error: str = ""
    stored: tuple[Object, ...] = ()  # Of an update: the objects as written, up to the first edit that failed.


Done = Callable[[Reply], None]
Wanted = Callable[[], bool]  # Asked just before a queued write is sent. If not, its result is OBSOLETE.


def always() -> bool:
    return True


class StatusUpdate(NamedTuple):
    """A pod's `PodScheduled=False` condition, and its nominated node."""

    reason: Literal["", "Unschedulable", "QueueAtLimit", "SchedulerError"]  # Empty leaves the condition as it is.
    message: str
    nominated_node: str = ""


class Event(NamedTuple):
    pod: Pod
    reason: Literal["Scheduled", "FailedScheduling", "Preempted"]
    note: str
    reporter: str  # The profile's scheduler name.
    related: Pod | None = None


class Api(Protocol):
    """Writes to the cluster. No call waits: each calls `done` once, later, and never from inside the call."""

    @property
    def can_bind(self) -> bool:
        """False while the queue of binds is full. The engine starts no cycle until a bind is done."""

    def can_bind_in(self, namespace: str) -> bool:
        """False while this namespace's binds hang, as on a webhook. Pods of other namespaces are to go first then."""

    def bind(self, pod: Pod, node: str, done: Done) -> None:
        """A bind that timed out or got a 5xx may have worked, so `done` waits until the source has found out."""

    def write_status(self, pod: Pod, update: StatusUpdate, urgent: bool, done: Done, wanted: Wanted = always) -> None:
        """Those not `urgent` share one cap on their rate. Only the newest that is open for a pod is `wanted`."""

    def evict(self, victim: Pod, preemptor: Pod, done: Done, wanted: Wanted = always) -> None:
        """Sets the victim's `DisruptionTarget` condition, then deletes it."""

    def update(self, writes: Sequence[Write], done: Done) -> None:
        """Makes each edit in turn, and stops at the first that fails, as one may whose object has changed since.

        Updates to one object are made in the order of the calls.
        """

    def emit(self, event: Event) -> None: ...


class ExtenderError(Exception):
    """An extender that is not ignorable has failed, or could not be called. The text is a whole sentence."""


class ExtenderVerdict(NamedTuple):
    extender: Extender
    refused: dict[str, str]  # The message for each node that its filter refuses. It may be empty.
    unresolvable: set[str]  # Those of them where no eviction would help.
    scores: dict[str, int] | None


class Victims(NamedTuple):
    """Those on one node."""

    pods: list[Pod]
    broken_budgets: int
    others: list[Pod]  # The node's other pods, which an extender may add.


Answered = Callable[[T | ExtenderError], None]


class ExtenderApi(Protocol):
    """As with `Api`, no call waits. The list in each answer has the extenders that failed and were passed over."""

    def judge(
        self,
        filtering: Sequence[Extender],
        prioritizing: Sequence[Extender],
        pod: Pod,
        nodes: Sequence[Node],
        done: Answered[tuple[list[ExtenderVerdict], list[Extender]]],
    ) -> None:
        """Each filter gets the nodes that those before it have left. Scores are asked for if several remain."""

    def preempt(
        self,
        extenders: Sequence[Extender],
        pod: Pod,
        candidates: dict[str, Victims],
        done: Answered[tuple[dict[str, set[str]], list[Extender]]],
    ) -> None:
        """Answers with the UIDs of the victims on each node that all the extenders keep."""

    def bind(self, extender: Extender, pod: Pod, node: str, done: Done) -> None:
        """In place of `Api.bind`."""


class Cache(Protocol):
    """The engine, as a source sees it."""

    def apply(self, obj: Object) -> None:
        """An object was added or changed."""

    def remove(self, obj: Object) -> None: ...

    def replace(self, kind: type[Object], objects: Iterable[Object]) -> Iterator[None]:
        """A whole list: whatever of this kind is missing from it was deleted.

        Each step of the iterator does one slice of the work. Between two steps the caller may let the engine run,
        but applies no other object of this kind. If the caller stops half way, its next call for the kind is this one.
        """

    def set_unavailable(self, kind: type[Object], why: str) -> None:
        """The kind cannot be read, as `why` says in a clause such as "the cluster does not serve it". "" ends that."""

    def lead(self) -> None:
        """The cache is complete and current, and this process alone may write."""

    def stand_by(self) -> None:
        """Stops all cycles and writes at once."""


class SourceStatus(NamedTuple):
    """How the source is doing, for pages, probes and metrics."""

    synced: bool  # Every first list has been applied.
    problem: str = ""  # Why the cluster cannot be reached just now.
    heard_at: float = 0.0  # When a watch last gave a sign of life.
    leader: str = ""  # Who holds the Lease.
    forbidden_kinds: tuple[str, ...] = ()  # Optional kinds, or any kind for an observer.
    kubernetes_version: str = ""  # As the API server tells it, or a dump shows it.
    drift: int = 0  # Objects that a check found the watch to have missed.
    undecodable: int = 0
    dropped_events: int = 0


class Source(Protocol):
    @property
    def api(self) -> Api: ...

    @property
    def extender_api(self) -> Callable[[], ExtenderApi] | None:
        """None for a source that has no real pods to send."""

    @property
    def status(self) -> SourceStatus: ...

    @property
    def lease_lapsed(self) -> bool:
        """Safe on any thread. A process that wakes from a pause knows this before its loop calls `stand_by`."""

    async def run(self, cache: Cache) -> None:
        """Feeds `cache` until cancelled, then finishes its binds and gives up the Lease.

        It retries a server that is down, and raises BadInput only for what retrying cannot mend.
        """
