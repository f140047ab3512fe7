"""Which queue's turn it is: one below its guarantee, or else the lowest share for its weight, level by level.

Each level is a heap, and a pod that is placed moves only the queues on its own path. So a turn costs about the same
among a thousand queues as among two.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import count
from typing import NamedTuple

from scheduler_core.framework.hooks import LineOrder
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.queues.accounts import Account, Accounts
from scheduler_core.plugins.queues.rights import QueueRequest

CRITICAL = ""  # The line of system-critical pods. Every other line has its queue's name.


class _Bid(NamedTuple):
    """A queue's claim to the next turn, for the unit that it would send. The lowest wins."""

    is_beyond_guarantee: bool
    share: float
    negated_priority: int
    created: float
    number: int
    bidder: Hashable  # A child's Account, or the name of the parent itself for its own pods.
    line: str
    request: QueueRequest


class _Level:
    def __init__(self) -> None:
        self._heap: list[_Bid] = []
        self._current: dict[Hashable, _Bid] = {}

    def set(self, bidder: Hashable, bid: _Bid | None) -> None:
        if bid is None:
            self._current.pop(bidder, None)
            return
        self._current[bidder] = bid
        heapq.heappush(self._heap, bid)
        if len(self._heap) > 2 * len(self._current) + 8:
            self._heap = sorted(self._current.values())

    def best(self) -> _Bid | None:
        heap = self._heap
        while heap and self._current.get(heap[0].bidder) is not heap[0]:
            heapq.heappop(heap)
        return heap[0] if heap else None


class FairOrder(LineOrder):
    def __init__(self, accounts: Callable[[], Accounts], request_of: Callable[[Pod], QueueRequest]) -> None:
        super().__init__()
        self._accounts, self._request_of = accounts, request_of
        self._levels: dict[Account | None, _Level] = defaultdict(_Level)  # By parent.
        self._changed: dict[Hashable, None] = {}
        self._log: list[Account] | None = None
        self._log_position = 0
        self._numbers = count()

    def set_head(self, line: Hashable, pod: Pod | None) -> None:
        super().set_head(line, pod)
        self._changed[line] = None

    def next_line(self) -> Hashable:
        if CRITICAL in self.heads:
            return CRITICAL
        accounts = self._accounts()
        if accounts.log is not self._log:
            self._levels.clear()
            self._changed = dict.fromkeys(self.heads)
        else:
            for account in accounts.log[self._log_position :]:
                self._changed[account.name] = None
        self._log, self._log_position = accounts.log, len(accounts.log)
        for line in self._changed:
            if isinstance(line, str) and line in accounts.by_name:
                self._bid_anew(accounts.by_name[line], accounts)
        self._changed.clear()
        best = self._levels[None].best()
        return best.line if best else super().next_line()  # The lines that are left are those of an earlier policy.

    def _bid_anew(self, account: Account, accounts: Accounts) -> None:
        line, head = account.name, self.heads.get(account.name)
        request, is_beyond = self._request_of(head) if head else None, True
        for each in account.path:
            if each.children:
                level = self._levels[each]
                if each is account:  # A parent's own pods compete with its children as one more child.
                    share = accounts.share(each.own_use)
                    level.set(line, self._bid(True, share, line, line, request) if request else None)
                request = None
                if best := level.best():
                    is_beyond, line, request = best.is_beyond_guarantee, best.line, best.request
            bid = None
            if request:
                is_beyond = is_beyond and not request.is_guaranteed_by(each)
                bid = self._bid(is_beyond, accounts.share(each.use) / each.queue.weight, each, line, request)
            self._levels[each.parent].set(each, bid)

    def _bid(self, is_beyond: bool, share: float, bidder: Hashable, line: str, request: QueueRequest) -> _Bid:
        pod = request.pod
        return _Bid(is_beyond, share, -pod.spec.priority, pod.created, next(self._numbers), bidder, line, request)
