"""BERTH_RETENTION_MIB, judged by the size of each database's files."""

import itertools
import random
import time
from datetime import timedelta

import pytest
from django.db import connection
from msgspec.structs import replace

from scheduler_core.engine.reporting.reports import Outcome
from scheduler_core.models import DecisionRecord, StoredRoster
from scheduler_core.worker.records import retention, size_limit
from tests.scheduler_core.worker.reports import EVIDENCE, decision, report, waiting
from tests.writer import Writer

MIB = 1 << 20
LIMIT = 4 * MIB


@pytest.fixture(autouse=True)
def small_limit(either_database, settings, monkeypatch):
    settings.BERTH_RETENTION_MIB = LIMIT // MIB
    monkeypatch.setattr(retention, "SURVEY_EVERY", timedelta(0))
    monkeypatch.setattr(retention, "ROWS_A_STEP", 500)
    monkeypatch.setattr(size_limit, "ROWS_A_STEP", 500)
    sql("VACUUM")


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def file_bytes():
    if connection.vendor == "sqlite":
        return sql("PRAGMA page_count") * sql("PRAGMA page_size")
    tables = ("scheduler_core_decisionrecord", "scheduler_core_storedroster")
    return sum(sql(f"SELECT pg_total_relation_size('{table}')") for table in tables)


class History:
    """Decisions a second apart, with contents that do not compress."""

    def __init__(self, evidence_bytes=3000, roster_bytes=0):
        self._evidence_bytes, self._roster_bytes = evidence_bytes, roster_bytes
        self._numbers, self._began = itertools.count(), time.time() - 86_400
        self._chance, self._writer = random.Random(0), Writer()

    def add(self, count):
        self._writer.write([report(decisions=[self.decision() for _ in range(count)])])

    def decision(self, name="", **fields):
        number = next(self._numbers)
        refusal = replace(EVIDENCE.refusals[0], packed_nodes=self._chance.randbytes(self._evidence_bytes))
        evidence, roster = replace(EVIDENCE, refusals=[refusal]), (self._chance.randbytes(self._roster_bytes).hex(),)
        return decision(name or f"pod-{number:06}", at=self._began + number, evidence=evidence, roster=roster, **fields)


def prune(pruning):
    while pruning.step():
        pass
    if connection.vendor == "postgresql":
        sql("VACUUM")  # As autovacuum would.


@pytest.mark.parametrize(
    ("evidence_bytes", "roster_bytes", "count"),
    [(100, 0, 500), (2000, 0, 100), (5000, 0, 50), (100, 15_000, 10)],
    ids=["small", "half-a-page", "large", "a-new-roster-each-time"],
)
def test_the_files_level_off_near_the_limit(evidence_bytes, roster_bytes, count):
    history, pruning, empty = History(evidence_bytes, roster_bytes), retention.Retention(), file_bytes()

    for _ in range(36):
        history.add(count)
        prune(pruning)

    assert 0.8 * LIMIT < file_bytes() - empty < 1.3 * LIMIT
    assert DecisionRecord.objects.count() < 25 * count
    assert not DecisionRecord.objects.exclude(roster_digest__in=StoredRoster.objects.values("digest"))


def test_files_that_stay_large_cost_no_more_than_the_surplus_which_goes_in_small_steps():
    History().add(4000)
    pruning, counts = retention.Retention(), [4000]
    while pruning.step():
        counts.append(DecisionRecord.objects.count())
    kept = list(DecisionRecord.objects.order_by("id").values_list("name", flat=True))

    assert max(before - after for before, after in itertools.pairwise(counts)) == retention.ROWS_A_STEP
    assert 0.6 * LIMIT < len(kept) * 3000 < LIMIT
    assert kept == [f"pod-{number:06}" for number in range(4000 - len(kept), 4000)]

    for leader in (pruning, retention.Retention(), retention.Retention()):
        prune(leader)
    assert file_bytes() > 2 * LIMIT
    assert DecisionRecord.objects.count() >= 0.99 * len(kept)


def test_a_pod_keeps_its_latest_decision_only_while_it_waits():
    history, pruning = History(), retention.Retention()
    stuck = history.decision("stuck", outcome=Outcome.UNSCHEDULABLE)
    Writer().write([report(decisions=[stuck], pods=[waiting("stuck")])])
    history.add(2000)

    prune(pruning)
    assert DecisionRecord.objects.filter(name__in=["stuck", "pod-000001"]).get().name == "stuck"

    Writer().write([report(removed_pods=["uid-stuck"])])
    prune(pruning)
    assert not DecisionRecord.objects.filter(name="stuck")
