"""The tree of queues, who borrows from whom, and the units that wait in each."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from django.core.paginator import Page
from django.db.models import Case, Count, F, Max, Min, TextField, Value, When

from dashboard.queries.filters import Paged
from dashboard.queries.listing import page_of
from dashboard.queries.nodes import total_allocatable
from scheduler_core.advice.diagnosis.refusal import Answer
from scheduler_core.advice.words import counted, some
from scheduler_core.models import PodRecord, QueueRecord
from scheduler_core.models.scoping import current_scope
from scheduler_core.objects.quantity import CPU, MEMORY, format_amount, is_extended
from scheduler_core.plugins.queues.wording import unit_of

ANOTHER_QUEUE = "another team's queue"


class Allowance(NamedTuple):
    """One resource of one queue."""

    resource: str
    use: int
    guarantee: int | None
    limit: int | None

    @property
    def borrowed(self) -> int:
        return 0 if self.guarantee is None else max(self.use - self.guarantee, 0)

    @property
    def idle(self) -> int:
        return max((self.guarantee or 0) - self.use, 0)

    @property
    def at_limit(self) -> bool:
        return self.limit is not None and self.use >= self.limit


class LoanParty(NamedTuple):
    queue: str  # Empty for the queues that the reader may not see, which count as one.
    amount: int


class Loan(NamedTuple):
    """Among the queues of one parent, idle guarantees are lent to all that use more than their own."""

    resource: str
    borrowers: list[LoanParty]  # With what each uses beyond its guarantee.
    lenders: list[LoanParty]  # With what each leaves idle of its guarantee.
    amount: int  # The most that the lenders could take back.

    @property
    def sentence(self) -> str:
        borrowers, lenders = (
            some([one.queue or ANOTHER_QUEUE for one in side]) for side in (self.borrowers, self.lenders)
        )
        verb = "borrows" if len(self.borrowers) == 1 else "borrow"
        amount = f"{format_amount(self.resource, self.amount)} {unit_of(self.resource)}"
        return f"{borrowers} {verb} {amount.replace('GPUs', 'GPU') if self.amount == 1 else amount} from {lenders}."

    def involves(self, queue: str) -> bool:
        return any(party.queue == queue for party in (*self.borrowers, *self.lenders))


@dataclass(eq=False)
class QueueInTree:
    record: QueueRecord
    level: int = 0
    children: list["QueueInTree"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.record.name

    def subtree(self) -> Iterator["QueueInTree"]:
        """Each parent comes just before its children."""
        yield self
        for child in self.children:
            yield from child.subtree()

    @cached_property
    def waiting(self) -> int:
        """With the pods of the queues below it."""
        return self.record.waiting + sum(child.waiting for child in self.children)

    @cached_property
    def guaranteed(self) -> dict[str, int]:
        """Where it guarantees none of a resource itself, its children's guarantees count for it."""
        below: Counter[str] = Counter()
        for child in self.children:
            below.update(child.guaranteed)
        return {**below, **self.record.guarantee}

    @property
    def allowances(self) -> list[Allowance]:
        """Each resource with a guarantee or a limit. A queue without any shows what it uses."""
        use, guarantee, limit = self.record.use, self.record.guarantee, self.record.limit
        resources = sorted({*guarantee, *limit}) or [CPU, MEMORY, *sorted(filter(is_extended, use))]
        return [Allowance(name, use.get(name, 0), guarantee.get(name), limit.get(name)) for name in resources]


@dataclass
class QueueOverview:
    queues: dict[str, QueueInTree]  # Those that the reader may see, each parent just before its children.
    loans: list[Loan]

    @classmethod
    def read(cls) -> "QueueOverview":
        queues = {record.name: QueueInTree(record) for record in QueueRecord.objects.order_by("name")}
        top: list[QueueInTree] = []
        for queue in queues.values():
            (queues[queue.record.parent].children if queue.record.parent in queues else top).append(queue)
        in_order = [queue for root in top for queue in root.subtree()]
        for queue in in_order:
            for child in queue.children:
                child.level = queue.level + 1
        sees = current_scope().sees_queue
        loans = list(_loans(top, total_allocatable({resource for queue in top for resource in queue.guaranteed})))
        loans += [loan for queue in in_order for loan in _loans(queue.children, queue.guaranteed)]
        return cls(
            {queue.name: queue for queue in in_order if sees(queue.name)},
            [loan for loan in loans if any(party.queue for party in (*loan.borrowers, *loan.lenders))],
        )

    @property
    def waiting(self) -> int:
        return sum(queue.record.waiting for queue in self.queues.values())

    @property
    def answer(self) -> Answer:
        if not self.queues:
            return Answer("The policy has no queues.", "Pods take their turns by priority, and then by age.")
        busy = sum(bool(queue.record.waiting) for queue in self.queues.values())
        summary = f"{_pods_wait(self.waiting)} in {busy:,} of {counted(len(self.queues), 'queue')}."
        return Answer(summary if busy else "No pod waits in any queue.")

    def below(self, queue: QueueInTree) -> list[str]:
        """The names of the queue and of those below it."""
        return [one.name for one in queue.subtree() if one.name in self.queues]

    def loans_of(self, queue: QueueInTree) -> list[Loan]:
        """Those in which it takes part, and those among its children."""
        names = [queue.name, *(child.name for child in queue.children)]
        return [loan for loan in self.loans if any(map(loan.involves, names))]


def queue_answer(queue: QueueInTree) -> Answer:
    summary = f"{_pods_wait(queue.waiting)} in it." if queue.waiting else "No pod waits in it."
    return Answer(summary, obstacles=tuple(_standing(one) for one in queue.allowances if one.guarantee or one.at_limit))


def _standing(allowance: Allowance) -> str:
    resource = allowance.resource
    uses = f"It uses {format_amount(resource, allowance.use)} {unit_of(resource)}"
    clauses = ["which is all that its limit allows"] * allowance.at_limit
    if allowance.guarantee:
        guarantee = f"its guarantee of {format_amount(resource, allowance.guarantee)}"
        if allowance.borrowed:
            clauses.append(f"{format_amount(resource, allowance.borrowed)} more than {guarantee}")
        else:
            clauses.append(
                f"{format_amount(resource, allowance.idle)} less than {guarantee}" if allowance.idle else guarantee
            )
    return f"{uses}, {', and '.join(clauses)}"


def _pods_wait(pods: int) -> str:
    return f"{counted(pods, 'pod')} {'waits' if pods == 1 else 'wait'}"


def _loans(siblings: list[QueueInTree], shared: dict[str, int]) -> Iterator[Loan]:
    """`shared` is what their parent is guaranteed, or at the top what the cluster has."""
    for resource in sorted({resource for queue in siblings for resource in queue.guaranteed}):
        guaranteed = {queue.name: queue.guaranteed.get(resource, 0) for queue in siblings}
        beyond = {queue.name: queue.record.use.get(resource, 0) - guaranteed[queue.name] for queue in siblings}
        # Queues without a guarantee first use the room that is guaranteed to none.
        unpromised = max(shared.get(resource, 0) - sum(guaranteed.values()), 0)
        without_guarantee = sum(amount for name, amount in beyond.items() if not guaranteed[name])
        if without_guarantee <= unpromised:
            beyond, unpromised = {name: amount for name, amount in beyond.items() if guaranteed[name]}, 0
        borrowers = _parties((name, amount) for name, amount in beyond.items() if amount > 0)
        lenders = _parties((name, -amount) for name, amount in beyond.items() if amount < 0)
        if borrowers and lenders:
            borrowed, idle = (sum(party.amount for party in side) for side in (borrowers, lenders))
            yield Loan(resource, borrowers, lenders, min(borrowed - unpromised, idle))


def _parties(amounts: Iterable[tuple[str, int]]) -> list[LoanParty]:
    """The largest first."""
    seen: Counter[str] = Counter()
    for name, amount in amounts:
        seen[name if current_scope().sees_queue(name) else ""] += amount
    return [LoanParty(*party) for party in seen.most_common()]


class WaitingUnit(NamedTuple):
    """A pod, or the waiting members of a gang."""

    queue: str
    namespace: str
    kind: str  # "pod" or "gang".
    name: str
    pods: int
    priority: int
    since: datetime
    state: str
    cause: str
    message: str  # Of its last attempt.


def line_of(queues: list[str], asked: Paged) -> Page[WaitingUnit]:
    """By priority and then by age, which is the order within a queue."""
    waiting = PodRecord.objects.pending().filter(queue__in=queues)
    lone_name = Case(When(gang="", then=F("name")), default=Value(""), output_field=TextField())
    units = waiting.values("queue", "namespace", "gang", lone=lone_name).annotate(
        pods=Count("*"), top=Max("priority"), since=Min("created"), speaker=Min("uid")
    )
    page: Page[Any] = page_of(units.order_by("-top", "since", "namespace", "gang", "lone"), asked)
    speakers = waiting.only("state", "cause", "message").in_bulk([row["speaker"] for row in page])
    line = []
    for row in page:
        if pod := speakers.get(row["speaker"]):  # It may have been placed between the two queries.
            kind, name = ("gang", row["gang"]) if row["gang"] else ("pod", row["lone"])
            numbers = row["pods"], row["top"], row["since"]
            line.append(
                WaitingUnit(row["queue"], row["namespace"], kind, name, *numbers, pod.state, pod.cause, pod.message)
            )
    return Page(line, page.number, page.paginator)
