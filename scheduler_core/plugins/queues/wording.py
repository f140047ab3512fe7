"""The sentences that say why a unit waits in its queue, and by what right it evicts."""

import heapq
from collections import Counter
from collections.abc import Iterable

from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.devices import QUOTA_SUFFIX
from scheduler_core.objects.quantity import CPU, PODS, format_amount, format_amounts, is_extended
from scheduler_core.objects.workloads import workload_of
from scheduler_core.plugins.queues.accounts import Account, Accounts, turn_of
from scheduler_core.plugins.queues.rights import Excess, QueueRequest

MOST_NAMED = 3
MOST_LOOKED_AT = 256  # Of a queue with more pods than this, a refusal only says how many.


def unit_of(resource: str) -> str:
    if resource.endswith(QUOTA_SUFFIX):
        return f"devices of class {resource.removesuffix(QUOTA_SUFFIX)}"
    return "GPUs" if resource.endswith("/gpu") else resource


def limit_in_brief(excess: Excess) -> str:
    is_full = excess.taken - excess.kept >= excess.limit
    return f"{excess.account.name} {'is at' if is_full else 'would pass'} its limit"


def at_its_limit(excess: Excess, request: QueueRequest) -> str:
    """Such as "vision is at its limit, 16 of 16 GPUs, and the pod needs 1. Job vision/train holds 16"."""
    account, resource = excess.account, excess.resource
    used, limit, needed = format_amounts(resource, account.use[resource], excess.limit, excess.needed)
    unit, subject = unit_of(resource), _subject(request)
    if excess.needed > excess.limit:
        return f"{account.name} has a limit of {limit} {unit} and {subject} needs {needed}, so it can never start"
    sentence = f"{limit_in_brief(excess)}, {used} of {limit} {unit}, and {subject} needs {needed}"
    if excess.kept:
        sentence += f"; pods that are ahead of it have been promised {format_amount(resource, excess.kept)}"
    holders = _holders(account, resource, request.accounts)
    return f"{sentence}. Held by {holders}" if holders else sentence


def position(request: QueueRequest) -> str:
    account, gang = request.account, request.gang
    first = min(gang.members.waiting.values(), key=turn_of, default=request.pod) if gang else request.pod
    ahead = account.pods_ahead_of(first)
    if not ahead:
        return f"{_subject(request).capitalize()} is first in queue {account.name}"
    return (
        f"{ahead} waiting {'pod is' if ahead == 1 else 'pods are'} ahead of {_subject(request)} in queue {account.name}"
    )


def standing(request: QueueRequest, accounts: Accounts) -> str:
    """For a unit that no node has room for: what its queue holds of the scarcest resource, and who holds the most."""
    account, guarantee = request.account, dict(request.account.queue.guarantee)
    asked = [resource for resource, amount in request.amounts.items() if amount and resource != PODS] or [PODS]
    resource = max(asked, key=lambda each: (is_extended(each), each in guarantee, each == CPU))
    sentence = f"{account.name} uses {format_amount(resource, account.use[resource])} {unit_of(resource)}"
    if resource in guarantee:
        sentence += f" and is guaranteed {format_amount(resource, guarantee[resource])}"
    others = ((each.name, each.own_use[resource]) for each in accounts.by_name.values() if each is not account)
    largest = _largest(others, resource)
    return f"{sentence}; the most is held by {largest}" if largest else sentence


def beyond_guarantee(request: QueueRequest) -> str:
    """Why a unit takes nothing back although a part of its queue's guarantee is idle. Empty if none is."""
    for account in () if request.guarantor else request.account.path:
        for resource, guaranteed in account.queue.guarantee:
            taken = request.taken_of_guarantee(account, resource)
            if taken < guaranteed < (total := taken + request.amounts.get(resource, 0)):
                with_unit, most = format_amounts(resource, total, guaranteed)
                return (
                    f"With {_subject(request)}, {account.name} would use {with_unit} {unit_of(resource)}, "
                    f"more than its guarantee of {most}, so it takes no lent room back"
                )
    return ""


def no_reclaim(spared: Gang | None) -> str:
    if spared is None:
        return "No eviction of borrowing pods would make room"
    return (
        f"No eviction that is allowed would make room: gang {spared.key.namespace}/{spared.name} borrows, but goes "
        "only whole, which would take its own queue below its guarantee"
    )


def right_to_reclaim(request: QueueRequest, guarantor: Account) -> str:
    resource, amount = next(each for each in guarantor.queue.guarantee if request.amounts.get(each[0]))
    guaranteed, used = format_amounts(resource, amount, guarantor.use[resource])
    return (
        f"queue {guarantor.name} is guaranteed {guaranteed} {unit_of(resource)}, uses {used}, and takes back lent room"
    )


def _subject(request: QueueRequest) -> str:
    return "the gang" if request.gang else "the pod"


def _holders(account: Account, resource: str, accounts: Accounts) -> str:
    if account.children:
        queues = [(each.name, each.use[resource]) for each in account.children]
        return _largest([*queues, (account.name, account.own_use[resource])], resource)
    if len(account.placed) > MOST_LOOKED_AT:
        return f"{len(account.placed):,} pods"
    held: Counter[str] = Counter()
    for pod in account.placed.values():
        held[str(workload_of(pod) or pod.key)] += accounts.amounts_of(pod).get(resource, 0)
    return _largest(held.items(), resource)


def _largest(amounts: Iterable[tuple[str, int]], resource: str) -> str:
    holders = [(-amount, name) for name, amount in amounts if amount]
    named = [f"{name} ({format_amount(resource, -amount)})" for amount, name in heapq.nsmallest(MOST_NAMED, holders)]
    return ", ".join(named) + (f" and {len(holders) - len(named)} more" if len(holders) > len(named) else "")
