"""The sentences that say why a unit waits in its queue, and by what right it evicts."""

import heapq
from collections import Counter
from collections.abc import Iterable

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


def at_its_limit(excess: Excess, request: QueueRequest) -> str:
    """Such as "vision is at its limit, 16 of 16 GPUs, and the pod needs 1. Job vision/train holds 16"."""
    account, resource = excess.account, excess.resource
    taken, limit, needed = format_amounts(resource, excess.taken, excess.limit, excess.needed)
    unit, subject = unit_of(resource), _subject(request)
    if excess.needed > excess.limit:
        return f"{account.name} has a limit of {limit} {unit} and {subject} needs {needed}, so it can never start"
    state = "is at its limit" if excess.taken >= excess.limit else "would pass its limit"
    sentence = f"{account.name} {state}, {taken} of {limit} {unit}, and {subject} needs {needed}"
    if (kept := excess.taken - account.use[resource]) > 0:
        sentence += f"; {format_amount(resource, kept)} of those are kept for nominated pods"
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
