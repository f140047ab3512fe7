"""Decides which status updates are written, skipped as unchanged, or held back, and keeps the ledger of all three."""

import heapq
import logging
from dataclasses import dataclass
from functools import partial
from math import inf

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.ports import Api, Event, Reply, Result, StatusUpdate
from scheduler_core.engine.reporting.journal import Journal
from scheduler_core.engine.reporting.reports import LedgerEntry, LimiterState
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.profile import Profile

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 5, 300
# When a routine retry finds nothing new, its event is only kept from expiring, which by default takes an hour.
EVENT_REFRESH_SECONDS = 1800


@dataclass(slots=True, eq=False)
class _Account:
    ledger: LedgerEntry
    confirmed: StatusUpdate | None  # What the API server holds.
    written: StatusUpdate | None  # What it will hold once the open write is done.
    was_unschedulable: bool
    interval: float = 0.0
    held: StatusUpdate | None = None
    sent_at: float = -inf
    event_at: float = -inf
    sending: StatusUpdate | None = None
    withdrawn: StatusUpdate | None = None  # An open write that would only get in the way of the pod's bind.
    failures: int = 0  # In a row.
    retry_at: float = -inf


def limiter_state(profile: Profile, cluster: Cluster) -> LimiterState:
    args, pods = profile.status_limit, len(cluster.pods)
    engaged = args.enable and pods > args.min_pod_num
    return LimiterState(profile.name, args.enable, engaged, pods, args.min_pod_num, args.min_interval_sec)


class StatusLimiter:
    def __init__(self, api: Api, cluster: Cluster, journal: Journal) -> None:
        self._api, self._cluster, self._journal = api, cluster, journal
        self._accounts: dict[str, _Account] = {}
        self._due: list[tuple[float, str]] = []

    def offer(self, pod: Pod, update: StatusUpdate, profile: Profile, routine: bool = False) -> None:
        account = self._accounts.get(pod.uid) or self._open(pod)
        state, ledger = limiter_state(profile, self._cluster), account.ledger
        account.interval, ledger.pod = state.min_interval_sec if state.engaged else 0, pod
        if update == account.written:
            self._hold(account, None)
            ledger.unchanged += 1
            self._journal.totals.unchanged += 1
            if self._cluster.now >= account.event_at + max(account.interval, EVENT_REFRESH_SECONDS if routine else 0):
                self._emit(account, update)
            return
        self._hold(account, update)
        if self._due_at(account) > self._cluster.now:
            ledger.held_back += 1
            self._journal.totals.held_back += 1
        self._release(account)

    def nominate(self, pod: Pod, node: str) -> None:
        """For a pod that keeps a node while it waits to be bound. Its condition stays as it is."""
        account = self._accounts.get(pod.uid) or self._open(pod)
        update = (account.written or StatusUpdate("", ""))._replace(nominated_node=node)
        if update != account.written or account.sending:  # An open write was called off when the pod got its node.
            self._hold(account, update)
            self._release(account)

    def close(self, uid: str) -> None:
        """The pod has a node or is gone, so nothing that was held back is true any more."""
        self.withdraw(uid)
        self._accounts.pop(uid, None)

    def withdraw(self, uid: str) -> None:
        """The pod is being bound. Its account stays, in case the bind fails."""
        if account := self._accounts.get(uid):
            account.withdrawn = account.sending
            self._hold(account, None)

    def close_all(self) -> None:
        for uid in list(self._accounts):
            self.close(uid)
        self._due.clear()

    @property
    def next_due(self) -> float:
        return self._due[0][0] if self._due else inf

    def release_due(self) -> None:
        while self.next_due <= self._cluster.now:
            due_at, uid = heapq.heappop(self._due)
            if (account := self._accounts.get(uid)) and account.ledger.due_at == due_at:
                account.ledger.due_at = None
                self._release(account)

    def _open(self, pod: Pod) -> _Account:
        condition, written = pod.scheduled_condition, None
        if condition is not None and condition.status == "False":
            for reason in ("Unschedulable", "QueueAtLimit", "SchedulerError"):
                if condition.reason == reason:
                    written = StatusUpdate(reason, condition.message, pod.status.nominated_node_name)
        ledger = LedgerEntry(pod, written_text=written.message if written else "")
        account = _Account(ledger, written, written, written is not None and written.reason == "Unschedulable")
        return self._accounts.setdefault(pod.uid, account)

    def _hold(self, account: _Account, update: StatusUpdate | None) -> None:
        account.held, account.ledger.held_text = update, update.message if update else ""
        if update is None:
            account.ledger.due_at = None
        self._journal.ledger_changed(account.ledger)

    def _due_at(self, account: _Account) -> float:
        return max(account.retry_at, -inf if _is_urgent(account) else account.sent_at + account.interval)

    def _release(self, account: _Account) -> None:
        """Writes what is held if its time has come, and else sees that it will be."""
        if (update := account.held) is None:
            return
        if (due_at := self._due_at(account)) > self._cluster.now:
            self._schedule(account, due_at)
        elif account.sending is None or account.sending.nominated_node != update.nominated_node:
            # A nomination overtakes an open write, which may be far back among the repeats.
            urgent, pod = _is_urgent(account) and not account.failures, self._cluster.pods[account.ledger.pod.uid]
            account.written, account.sending, account.sent_at = update, update, self._cluster.now
            self._hold(account, None)
            done = partial(self._done, account, update)
            self._api.write_status(pod, update, urgent, done, partial(self._is_wanted, account, update))
            if not account.failures and pod.uid not in self._cluster.reserved:
                self._emit(account, update)

    def _is_wanted(self, account: _Account, update: StatusUpdate) -> bool:
        """Asked just before the write is sent."""
        return account.sending is update and account.withdrawn is not update

    def _schedule(self, account: _Account, due_at: float) -> None:
        if account.ledger.due_at != due_at:
            account.ledger.due_at = due_at
            heapq.heappush(self._due, (due_at, account.ledger.pod.uid))

    def _done(self, account: _Account, update: StatusUpdate, reply: Reply) -> None:
        ledger = account.ledger
        if reply.result is Result.DONE:
            if update.reason != "SchedulerError":
                account.was_unschedulable = update.reason == "Unschedulable"
            account.confirmed, account.failures, ledger.write_error = update, 0, ""
            ledger.written, ledger.written_text, ledger.written_at = ledger.written + 1, update.message, account.sent_at
            self._journal.totals.written += 1
            self._journal.ledger_changed(ledger)
        if account.sending is not update:
            return
        account.sending = None
        if reply.result is not Result.DONE:
            account.written, account.sent_at = account.confirmed, -inf
        if reply.result is not Result.DONE and account.withdrawn is not update:
            if reply.result is Result.FAILED and not account.failures:
                log.warning("Could not write the status of %s: %s", ledger.pod.key, reply.error)
            ledger.write_error = reply.error or "The API server did not take the write."
            delay = min(FIRST_RETRY_SECONDS << min(account.failures, 10), LONGEST_RETRY_SECONDS)
            account.failures, account.retry_at = account.failures + 1, self._cluster.now + delay
            self._hold(account, account.held or update)
        self._release(account)

    def _emit(self, account: _Account, update: StatusUpdate) -> None:
        pod, account.event_at = account.ledger.pod, self._cluster.now
        self._api.emit(Event(pod, "FailedScheduling", update.message, pod.spec.scheduler_name))


def _is_urgent(account: _Account) -> bool:
    """Autoscalers wait for the first Unschedulable, and other schedulers must see a nomination."""
    held, written = account.held, account.written
    if held is None or written is None:
        return True
    first = held.reason == "Unschedulable" and written.reason != "Unschedulable" and not account.was_unschedulable
    # An autoscaler must also learn at once that a node would no longer help.
    now_at_limit = held.reason == "QueueAtLimit" and written.reason == "Unschedulable"
    return first or now_at_limit or held.nominated_node != written.nominated_node
