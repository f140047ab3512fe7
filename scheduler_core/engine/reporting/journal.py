"""Notes what has changed since the last report. Noting is cheap, and a hundred changes to a pod make one entry."""

from collections import Counter, deque

from scheduler_core.engine.reporting.reports import Decision, LedgerEntry, Totals
from scheduler_core.objects.workloads import WorkloadRef

# About 100 MB of decisions, for when the database is down.
BUFFERED_DECISIONS = 20_000


class Journal:
    def __init__(self) -> None:
        self.decisions: deque[Decision] = deque(maxlen=BUFFERED_DECISIONS)
        self.pods: dict[str, None] = {}  # UIDs, oldest change first.
        self.services: set[str] = set()
        self.workloads: set[WorkloadRef] = set()
        self.ledger: dict[str, LedgerEntry] = {}
        self.totals = Totals()
        self.victims_by_queue: Counter[str] = Counter()

    def decided(self, decision: Decision) -> None:
        self.totals.dropped_decisions += len(self.decisions) == self.decisions.maxlen
        self.decisions.append(decision)
        self.pod_changed(decision.pod.uid)

    def pod_changed(self, uid: str) -> None:
        self.pods[uid] = None

    def ledger_changed(self, entry: LedgerEntry) -> None:
        self.ledger[entry.pod.uid] = entry
