"""A value that cannot be stored costs its own row and no other, on both databases."""

import random

import pytest
from django.db import IntegrityError, OperationalError, connection
from msgspec.structs import replace

from scheduler_core.engine.ports import SourceStatus
from scheduler_core.engine.reporting.reports import LedgerEntry, LimiterState, PodReport, PodState
from scheduler_core.models import Bucket, DecisionRecord, LedgerRecord, NodeRecord, PodRecord, ServiceRecord, Worker
from scheduler_core.worker.heartbeat import Heartbeat, LoopState
from scheduler_core.worker.options import Options
from scheduler_core.worker.recorder import Recorder
from tests.builders import decode, service
from tests.scheduler_core.worker.reports import EVIDENCE, a_pod, decision, placed, report, seen, waiting

NAN, HALF_A_CHARACTER = float("nan"), "\ud800"
TOO_LONG_FOR_AN_INDEX = random.Random(0).randbytes(5000).hex()
GOOD = [f"good-{number}" for number in range(10)]
BOTH, POSTGRESQL, SQLITE = ("postgresql", "sqlite"), ("postgresql",), ("sqlite",)


def odd_pod(on="a", **options):
    return PodReport(a_pod("odd", **options), PodState.RUNNING, on, ())


def odd_service(**selector):
    plain = decode(service("odd", {}))
    return replace(plain, spec=replace(plain.spec, selector=selector))


# What is reported, the databases that refuse it, and how many rows hold the value.
ODDITIES = {
    "nul": ({"pods": [odd_pod(on="a\0")]}, POSTGRESQL, 1),
    "nul-in-json": ({"pods": [odd_pod(labels={"a": "\0"})]}, POSTGRESQL, 1),
    "nul-in-a-key": ({"nodes": [seen("odd\0")]}, POSTGRESQL, 2),
    "nul-in-a-deleted-key": ({"removed_pods": ["\0"]}, POSTGRESQL, 0),
    "nul-in-a-zone": ({"nodes": [seen("odd", zone="\0")]}, POSTGRESQL, 1),
    "long": ({"decisions": [decision("odd", node=TOO_LONG_FOR_AN_INDEX)]}, POSTGRESQL, 1),
    "past-32-bits": ({"decisions": [decision("odd", revision=1 << 31)]}, POSTGRESQL, 1),
    "past-64-bits": ({"ledger": [LedgerEntry(a_pod("odd"), written=1 << 64)]}, BOTH, 1),
    "past-64-bits-in-evidence": ({"decisions": [decision("odd", evidence=replace(EVIDENCE, nodes=1 << 64))]}, BOTH, 1),
    "nan": ({"decisions": [decision("odd", waited=NAN, outcome="error")]}, SQLITE, 1),
    "nan-as-a-time": ({"decisions": [decision("odd", at=NAN)]}, BOTH, 1),
    "nan-in-the-ledger": ({"ledger": [LedgerEntry(a_pod("odd"), due_at=NAN)]}, BOTH, 1),
    "surrogate": ({"decisions": [decision("odd", message=HALF_A_CHARACTER)]}, BOTH, 1),
    "surrogate-in-a-pod": ({"pods": [odd_pod(labels={"a": HALF_A_CHARACTER})]}, BOTH, 1),
    "surrogate-in-a-node": ({"nodes": [seen("odd", zone=HALF_A_CHARACTER)]}, BOTH, 1),
    "surrogate-in-a-service": ({"services": [odd_service(a=HALF_A_CHARACTER)]}, BOTH, 1),
}


def record(recorder, **parts):
    recorder.collect(report(**parts), leading=True)
    recorder.flush()


def names(model):
    return sorted(model.objects.values_list("name", flat=True))


@pytest.mark.parametrize(("odd", "refusers", "rows"), ODDITIES.values(), ids=ODDITIES)
def test_only_the_rows_that_hold_the_value_are_lost_and_they_are_counted(either_database, odd, refusers, rows):
    good = {
        "decisions": [decision(name) for name in GOOD],
        "pods": [placed(name) for name in GOOD],
        "nodes": [seen(name) for name in GOOD],
        "services": [decode(service(name, {"app": name})) for name in GOOD],
        "ledger": [LedgerEntry(a_pod(name)) for name in GOOD],
        "removed_pods": [],
    }
    record(Recorder(), pods=[placed("stale")])
    recorder = Recorder()

    record(recorder, fresh_start=True, **{part: of[:3] + odd.get(part, []) + of[3:] for part, of in good.items()})

    refused = either_database in refusers
    for model in (DecisionRecord, PodRecord, NodeRecord, ServiceRecord, LedgerRecord):
        assert [name for name in names(model) if refused or not name.startswith("odd")] == GOOD
    assert sum(Bucket.objects.values_list("attempts", flat=True)) == len(GOOD) + len(odd.get("decisions", []))
    assert recorder.unstorable_records == rows * refused
    assert recorder.dropped_decisions == (refused and "decisions" in odd)


@pytest.mark.parametrize("odd", [odd_pod(labels={"a": HALF_A_CHARACTER}), odd_pod(on=HALF_A_CHARACTER)])
def test_a_pod_is_missing_and_not_stale_until_it_can_be_stored_again(either_database, odd, caplog):
    recorder = Recorder()
    record(recorder, pods=[waiting("odd")])

    record(recorder, pods=[odd])
    assert names(PodRecord) == []
    assert "The pod record 'uid-odd' cannot be stored" in caplog.text

    record(recorder, pods=[placed("odd")])
    assert PodRecord.objects.get().state == "running"


def test_an_outage_during_the_search_for_the_value_loses_and_counts_nothing(django_on_postgres, postgres):
    def restart_at_the_buckets(execute, sql, *arguments):
        if "scheduler_core_bucket" in sql:
            postgres.stop()
        return execute(sql, *arguments)

    recorder = Recorder()
    with connection.execute_wrapper(restart_at_the_buckets), pytest.raises(OperationalError):
        record(recorder, pods=[odd_pod(on="\0"), placed("good")], decisions=[decision("good")])
    assert recorder.unstorable_records == 0

    postgres.start()
    connection.close()
    recorder.flush()

    assert (names(PodRecord), names(DecisionRecord), recorder.unstorable_records) == (["good"], ["good"], 1)


def test_rows_that_break_a_constraint_in_postgresql_wait_and_are_not_lost(django_on_postgres):
    recorder, cursor = Recorder(), connection.cursor()
    cursor.execute("ALTER TABLE scheduler_core_decisionrecord ADD CONSTRAINT never CHECK (false)")
    with pytest.raises(IntegrityError):
        record(recorder, decisions=[decision("good")])

    cursor.execute("ALTER TABLE scheduler_core_decisionrecord DROP CONSTRAINT never")
    recorder.flush()

    assert (names(DecisionRecord), recorder.unstorable_records) == (["good"], 0)


def test_a_nul_in_what_a_worker_reports_does_not_stop_its_heartbeat(django_on_postgres):
    status, limiter = SourceStatus(synced=True, problem="502 \0"), LimiterState("a\0", True, False, 0, 0, 0)

    Heartbeat("one", Options(source=Worker.Source.CLUSTER), 1).beat(LoopState(1, True, status, (limiter,)))

    assert Worker.objects.get().problem == "502 \ufffd"
