import contextlib
import random
from collections import Counter

import pytest
from django.db import OperationalError, connection
from django.db.models import Sum

from scheduler_core.engine.reporting.reports import Totals
from scheduler_core.models import Bucket, DecisionRecord, PodRecord, QueueBucket
from scheduler_core.worker.recorder import Recorder
from tests.scheduler_core.worker.reports import decision, placed, report, waiting

pytestmark = pytest.mark.django_db(transaction=True)


@contextlib.contextmanager
def pragma(name, value):
    with connection.cursor() as cursor:
        (before,) = cursor.execute(f"PRAGMA {name}").fetchone()
        cursor.execute(f"PRAGMA {name} = {value}")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA {name} = {before}")


def fail_to_flush(recorder):
    with pragma("query_only", 1), pytest.raises(OperationalError):
        recorder.flush()


def total(field):
    return Bucket.objects.aggregate(total=Sum(field))["total"]


def test_decisions_outlast_a_full_disk():
    connection.cursor().execute("VACUUM")  # Or pages that other tests have freed would be room enough.
    recorder = Recorder()
    recorder.collect(report(decisions=[decision(f"pod-{n}", message="x" * 2000) for n in range(2000)]), leading=True)

    with pragma("max_page_count", 1), pytest.raises(OperationalError, match="disk is full"):
        recorder.flush()
    assert (DecisionRecord.objects.count(), recorder.buffered_decisions) == (0, 2000)

    recorder.collect(report(decisions=[decision("later")]), leading=True)
    assert recorder.flush()
    assert (DecisionRecord.objects.count(), total("bound")) == (2001, 2001)
    assert (recorder.buffered_decisions, recorder.dropped_decisions, recorder.lag) == (0, 0, 0)


def test_the_buffer_is_bounded_and_counts_what_it_and_the_engine_drop():
    recorder = Recorder(buffer_bytes=10_000)
    for number in range(100):
        recorder.collect(report(decisions=[decision(f"pod-{number}")]), leading=True)
        if number % 10 == 0:
            fail_to_flush(recorder)
    recorder.collect(report(totals=Totals(dropped_decisions=5)), leading=True)
    recorder.flush()

    kept = DecisionRecord.objects.count()
    assert 5 < kept < 20
    assert recorder.dropped_decisions == total("dropped_decisions") == 105 - kept


def test_a_deposed_leader_stores_its_decisions_and_leaves_the_mirror_to_its_successor():
    deposed, successor = Recorder(), Recorder()
    deposed.collect(report(fresh_start=True, pods=[waiting("web")], decisions=[decision("old")]), leading=True)
    fail_to_flush(deposed)
    deposed.collect(report(), leading=False)
    successor.collect(report(fresh_start=True, pods=[placed("web"), placed("new")]), leading=True)

    successor.flush()
    deposed.flush()

    assert dict(PodRecord.objects.values_list("name", "state")) == {"web": "running", "new": "running"}
    assert DecisionRecord.objects.get().name == "old"


def test_a_leader_that_wakes_from_a_pause_does_not_bring_back_pods_that_are_gone():
    paused, successor = Recorder(), Recorder()
    paused.collect(report(pods=[placed("gone")], decisions=[decision("gone")]), leading=True)
    successor.collect(report(fresh_start=True, pods=[placed("new")]), leading=True)
    successor.flush()

    paused.flush(lease_lapsed=True)
    paused.collect(report(), leading=False)
    paused.flush(lease_lapsed=True)

    assert PodRecord.objects.get().name == "new"
    assert DecisionRecord.objects.get().name == "gone"


@pytest.mark.parametrize("seed", range(5))
def test_the_mirror_ends_right_however_reports_outages_and_fresh_starts_interleave(seed):
    chance, recorder, cluster = random.Random(seed), Recorder(), {}
    for _ in range(80):
        name, roll = f"pod-{chance.randrange(8)}", chance.random()
        if roll < 0.5:
            cluster[name] = f"node-{chance.randrange(3)}"
            recorder.collect(report(pods=[placed(name, cluster[name])]), leading=True)
        elif roll < 0.7:
            cluster.pop(name, None)
            recorder.collect(report(removed_pods=[f"uid-{name}"]), leading=True)
        elif roll < 0.8:
            cluster.pop(name, None)  # While no one led.
            recorder.collect(report(fresh_start=True, caught_up=False), leading=True)
            recorder.collect(report(pods=[placed(*each) for each in cluster.items()]), leading=True)
        elif roll < 0.9:
            with pragma("query_only", 1), contextlib.suppress(OperationalError):
                recorder.flush()
        else:
            recorder.flush()
            assert dict(PodRecord.objects.values_list("name", "node")) == cluster
    recorder.flush()
    assert dict(PodRecord.objects.values_list("name", "node")) == cluster


def test_victims_of_a_queue_add_up_over_reports():
    recorder = Recorder()
    for victims in (2, 3):
        by_queue = Counter(vision=victims)
        recorder.collect(report(totals=Totals(victims=victims), victims_by_queue=by_queue), leading=True)
        assert recorder.flush()

    assert list(QueueBucket.objects.values_list("queue", "victims", "bound")) == [("vision", 5, 0)]
    assert (total("victims"), recorder.unstorable_records) == (5, 0)
