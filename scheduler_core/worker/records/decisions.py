"""Decisions as rows."""

from hashlib import blake2b
from math import ceil
from typing import NamedTuple

from scheduler_core.engine.reporting.evidence import Roster
from scheduler_core.engine.reporting.reports import Decision, Outcome
from scheduler_core.models.decisions import pack_all
from scheduler_core.models.text import text
from scheduler_core.worker.records.batch import Batch, Loss
from scheduler_core.worker.records.refusals import UNENCODABLE
from scheduler_core.worker.records.tables import DECISIONS
from scheduler_core.worker.records.values import moment, recurring_moment

_FINAL = (Outcome.BOUND, Outcome.RECONSTRUCTED)


class Run(NamedTuple):
    """The row of a waiting pod's latest attempts, which a repeat refreshes."""

    id: int
    attempts: int
    only_berth_refuses: bool


class DecisionRows:
    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}  # By the pod's UID.
        self._last_id = 0
        self._roster: Roster | None = None
        self._digest, self._packed_roster = "", b""

    def add(self, decisions: list[Decision], batch: Batch) -> None:
        try:
            packed = pack_all([decision.evidence for decision in decisions])
        except UNENCODABLE as error:
            if len(decisions) == 1:
                self._lose(decisions[0], error, batch)
            else:
                for decision in decisions:
                    self.add([decision], batch)
            return
        for decision, evidence in zip(decisions, packed, strict=True):
            meta, uid = decision.pod.metadata, decision.pod.uid
            try:
                at = moment(decision.at)
                row_id, attempts = self._extend_run(uid, decision)
                if decision.roster is not self._roster:
                    self._pack_roster(decision.roster)
            except UNENCODABLE as error:
                self._lose(decision, error, batch)
                continue
            # A bind that waited for volumes is reported late, so its id, which retention goes by, is past its time.
            used_at = recurring_moment(ceil(max(decision.at, self._last_id / 1e6)))
            batch.rosters[self._digest] = (self._digest, self._packed_roster, used_at)
            batch.add_decision(
                (
                    row_id,
                    at,
                    attempts,
                    uid,
                    meta.namespace,
                    meta.name,
                    str(decision.outcome),
                    decision.node,
                    decision.profile,
                    decision.revision,
                    decision.seconds,
                    decision.waited,
                    text(decision.cause),
                    text(decision.message),
                    self._digest,
                    evidence,
                )
            )

    def _lose(self, decision: Decision, error: Exception, batch: Batch) -> None:
        self.runs.pop(decision.pod.uid, None)  # A repeat of this one must not refresh the row of the one before.
        batch.unencodable.append(Loss(DECISIONS, decision.pod.uid, error))

    def _extend_run(self, uid: str, decision: Decision) -> tuple[int, int]:
        run = self.runs.pop(uid, None)
        if run and decision.repeats:
            row_id, attempts = run.id, run.attempts + 1
        else:
            row_id = self._last_id = max(self._last_id + 1, round(decision.at * 1e6))
            attempts = 1
        if decision.outcome not in _FINAL:
            self.runs[uid] = Run(row_id, attempts, decision.evidence.only_berth_refuses)
        return row_id, attempts

    def _pack_roster(self, roster: Roster) -> None:
        self._roster, (self._packed_roster,) = roster, pack_all([roster])
        self._digest = blake2b(self._packed_roster, digest_size=12).hexdigest()
