"""Which queue's turn it is: one below its guarantee, or else the lowest share for its weight, level by level.

Each level is a heap, and a pod that is placed moves only the queues on its own path. So a turn costs about the same
among a thousand queues as among two.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import count

from scheduler_core.framework.hooks import LineOrder
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.queues.accounts import Account, Accounts
from scheduler_core.plugins.queues.rights import QueueRequest

CRITICAL = ""  # The line of system-critical pods. Every other line has its queue's name.


# A queue's claim to the next turn, for the unit that it would send. The lowest wins. Its items are: whether the unit is
# beyond every guarantee, the share, the negated priority, the creation time, a serial number, the bidder, the unit and
# its line. The bidder is a child's Account, or the parent's name for its own pods. A NamedTuple is too slow to make.
_Bid = tuple[bool, float, int, float, int, Hashable, QueueRequest, str]


class _Level:
    __slots__ = ("_current", "_heap")

    def __init__(self) -> None:
        self._heap: list[_Bid] = []
        self._current: dict[Hashable, _Bid] = {}

    def set(self, bidder: Hashable, bid: _Bid | None) -> _Bid | None:
        """Returns the best bid of the level."""
        heap, current = self._heap, self._current
        if bid is None:
            current.pop(bidder, None)
        else:
            current[bidder] = bid
            if heap and heap[0][5] is bidder:  # As after each turn.
                heapq.heapreplace(heap, bid)
            elif len(heap) < 2 * len(current) + 8:
                heapq.heappush(heap, bid)
            else:
                heap[:] = sorted(current.values())
        while heap and current.get(heap[0][5]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def best(self) -> _Bid | None:
        return self._heap[0] if self._heap else None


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
        # Without a bid, the lines that are left are those of an earlier policy.
        return best[7] if best else super().next_line()

    def _bid_anew(self, account: Account, accounts: Accounts) -> None:
        bid: _Bid | None = None
        if head := self.heads.get(account.name):
            request = self._request_of(head)
            bid = True, 0.0, -head.spec.priority, head.created, next(self._numbers), account.name, request, account.name
        if account.children:  # A parent's own pods compete with its children as one more child.
            bid = self._levels[account].set(account.name, bid and (True, accounts.share(account.own_use), *bid[2:]))
        for each in account.path:
            if bid:
                is_beyond, _, negated_priority, created, _, _, request, line = bid
                if is_beyond and each.queue.guarantee:
                    is_beyond = not request.is_guaranteed_by(each)
                share = accounts.share(each.use) / each.queue.weight
                bid = is_beyond, share, negated_priority, created, next(self._numbers), each, request, line
            bid = self._levels[each.parent].set(each, bid)
