"""What a queue's limit and guarantee mean for a unit that waits, and for the pods that might be evicted for it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.pod import SYSTEM_CRITICAL_PRIORITY, Pod
from scheduler_core.objects.quantity import Amounts, is_extended
from scheduler_core.plugins.devices.counts import devices_wanted
from scheduler_core.plugins.queues.accounts import Account, Accounts, Sums, add


def is_critical(pod: Pod) -> bool:
    return pod.spec.priority >= SYSTEM_CRITICAL_PRIORITY


class Excess(NamedTuple):
    """A limit that a unit would pass."""

    account: Account
    resource: str
    limit: int
    taken: int  # In use, or kept for other nominated pods.
    needed: int
    kept: int  # The part of `taken` that is not in use.


class QueueRequest:
    """What one unit asks of its queue: a pod's requests, or those of the members that its gang still needs."""

    __slots__ = ("_own_nominated", "account", "accounts", "amounts", "gang", "pod")

    def __init__(self, pod: Pod, gang: Gang | None, accounts: Accounts, members: Collection[Pod] = ()) -> None:
        """`members` are those that the engine has chosen for the gang's minimum, if it has."""
        self.pod, self.account, self.accounts = pod, accounts.of(pod), accounts
        self.gang = gang = gang if gang and gang.missing else None
        self.amounts: Mapping[str, int] = accounts.amounts_of(pod)
        if gang:
            self.amounts = accounts.requests_of(members) or _least_needed(pod, gang, accounts)
        self._own_nominated: Mapping[str, int] = {}  # Part of `amounts`, so it must not count twice.
        if accounts.nominees or accounts.keepers:
            if gang:
                sums: Sums = defaultdict(int)
                self._own_nominated = sums
                for pods in gang.members.nominated_by_shape.values():
                    add(sums, accounts.amounts_of(_any_of(pods)), len(pods))
            elif pod.uid in accounts.cluster.nominated:
                self._own_nominated = self.amounts

    def taken_of_guarantee(self, account: Account, resource: str) -> int:
        """In use, or kept for other units."""
        return account.use[resource] + self._for_others(account.nominated[resource], account, resource)

    def is_guaranteed_by(self, account: Account) -> bool:
        """Whether that queue is below its guarantee for this unit."""
        asks = False
        for resource, guaranteed in account.queue.guarantee:
            needed = self.amounts.get(resource, 0)
            if self.taken_of_guarantee(account, resource) + needed > guaranteed:
                return False
            asks = asks or needed > 0
        return asks

    @property
    def guarantor(self) -> Account | None:
        """The lowest queue on the unit's path that is below its guarantee for it."""
        return next(filter(self.is_guaranteed_by, self.account.path), None)

    def excesses(self) -> Iterator[Excess]:
        for account, resource, limit in self.account.limits:
            if needed := self.amounts.get(resource, 0):
                taken = account.use[resource]
                if self.accounts.nominees or self.accounts.keepers:
                    taken += self._for_others(self._nominated_ahead(account, resource), account, resource)
                if taken + needed > limit:
                    yield Excess(account, resource, limit, taken, needed, taken - account.use[resource])

    def _nominated_ahead(self, account: Account, resource: str) -> int:
        """Pods were evicted for a nominated pod, so its part of a limit is kept as its room on the node is."""
        if not account.nominated[resource]:
            return 0
        return sum(
            amounts[resource]
            for (other, priority), amounts in self.accounts.nominees.items()
            if account in other.path and (priority >= self.pod.priority or keeps_room_against(other, self.account))
        )

    def _for_others(self, nominated: int, account: Account, resource: str) -> int:
        """Adds the room that gangs keep, which counts against no higher priority, and takes off the unit's own part."""
        for (other, priority), amounts in self.accounts.keepers.items():
            if priority >= self.pod.priority and account in other.path:
                nominated += amounts[resource]
        return max(nominated - self._own_nominated.get(resource, 0), 0)


def _any_of(pods: dict[str, Pod]) -> Pod:
    """The last, since members leave from the front, and a dict is slow to skip what was deleted."""
    return next(reversed(pods.values()))


def _least_needed(pod: Pod, gang: Gang, accounts: Accounts) -> Amounts:
    """The least that any choice of members for the minimum requests, and no less than this member does."""
    shapes = Counter({shape: len(pods) for shape, pods in gang.members.waiting_by_shape.items()})
    samples = list(map(_any_of, gang.members.waiting_by_shape.values()))
    # Members may share a claim that they name, so such claims count once, and only if every member is needed.
    needed = dict(accounts.requests_of(samples if gang.missing >= shapes.total() else [pod]))
    own = {each.shape: each.requests | devices_wanted([each], accounts.cluster, named=False) for each in samples}
    for resource in {resource for amounts in own.values() for resource in amounts}:
        total, left = 0, gang.missing
        for amount, count in sorted((own[shape].get(resource, 0), count) for shape, count in shapes.items()):
            total, left = total + amount * min(count, left), max(left - count, 0)
        needed[resource] = max(total, needed.get(resource, 0))
    return needed


def apart_from(account: Account, other: Account) -> Iterator[Account]:
    """The queues on the first one's path that do not hold the other too. Only their use changes when room passes."""
    return (each for each in account.path if each not in other.path)


def keeps_room_against(nominated: Account, other: Account) -> bool:
    """Whether one queue's nominated pods are within a guarantee, which no priority in the other outranks."""
    return any(
        any(each.nominated[resource] for resource, _ in guarantee)
        and all(each.use[resource] + each.nominated[resource] <= amount for resource, amount in guarantee)
        for each in apart_from(nominated, other)
        if (guarantee := each.queue.guarantee)
    )


def spares_guarantees(
    victims: Iterable[Pod], taker: Account, accounts: Accounts, leaving: Set[str] = frozenset()
) -> bool:
    """`leaving` has the UIDs of earlier victims. They count as gone, as do pods that are being deleted."""
    lost: dict[Account, Sums] = defaultdict(lambda: defaultdict(int))
    for victim in victims:
        if not (victim.deleting or victim.uid in leaving):
            for account in apart_from(accounts.of(victim), taker):
                if account.queue.guarantee:
                    add(lost[account], accounts.amounts_of(victim))
    gone: dict[Account, Sums] = {account: account.deleting.copy() for account in lost}
    for uid in leaving if lost else ():
        if (placement := accounts.cluster.placed.by_uid.get(uid)) and not placement.pod.deleting:
            for account in gone.keys() & accounts.of(placement.pod).path:
                add(gone[account], accounts.amounts_of(placement.pod))
    return all(_can_lose(account, amounts, gone[account]) for account, amounts in lost.items())


def _can_lose(account: Account, lost: Sums, gone: Sums) -> bool:
    """A queue that borrows GPUs is seldom at its guarantee of cpu too, and must not keep the GPUs for that reason."""
    borrows = is_short = False
    for resource, guaranteed in account.queue.guarantee:
        if lost[resource]:
            held = account.use[resource] - gone[resource]
            if held - lost[resource] >= guaranteed:
                borrows = True
            elif held >= guaranteed or is_extended(resource):
                return False
            else:
                is_short = True
    return borrows or not is_short
