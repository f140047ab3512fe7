"""The worker's threads, on the sandbox and a real database."""

import contextlib
import threading
from datetime import timedelta

import pytest
from django.db import OperationalError, transaction
from django.utils import timezone

from scheduler_core.models import ChangeCounter, Controls, DecisionRecord, PodRecord, PolicyRevision, Worker
from scheduler_core.models.policy import Pause, set_pause
from scheduler_core.models.policy_files import import_policy
from scheduler_core.sources.sandbox.source import SandboxSource
from scheduler_core.worker import live, recorder
from scheduler_core.worker.controls_poller import checked_policy
from scheduler_core.worker.loop_thread import LoopThread
from scheduler_core.worker.options import Options
from scheduler_core.worker.runtime import Runtime
from tests.builders import decode, enabling, node, pod, policy
from tests.support.processes import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def start():
    with contextlib.ExitStack() as cleanup:

        def start(*manifests):
            options, revision = Options(source=Worker.Source.DEMO), import_policy(None)
            source = SandboxSource([decode(each) for each in manifests])
            runtime = Runtime("only", LoopThread(source, checked_policy(revision, options), revision.pk), options)
            runtime.start()
            cleanup.callback(runtime.stop)
            wait_for(Worker.objects.warm().exists)
            return runtime

        yield start


def activate(document):
    with transaction.atomic():
        Controls.locked().activate(revision := PolicyRevision.record(document, comment="A test"))
    return revision.pk


def add(runtime, manifest):
    runtime.loop.call(lambda: runtime.loop.source.world.put(decode(manifest)))


def test_a_new_revision_decides_the_next_pod_and_one_that_would_fight_is_refused(start):
    runtime = start(node("a"))

    picky = activate(policy(enabling(NodeLabel={"presentLabels": ["approved"]})))
    wait_for(Worker.objects.filter(revision=picky).exists)
    add(runtime, pod("web"))
    decision = wait_for(DecisionRecord.objects.first)
    assert (decision.outcome, decision.revision) == ("unschedulable", picky)

    activate(policy({"schedulerName": "default-scheduler"}))
    worker = wait_for(Worker.objects.exclude(policy_error="").first)
    assert worker.revision == picky
    assert "--replace-default-scheduler" in worker.policy_error


def test_a_resting_worker_stores_a_decision_without_waiting_for_its_next_report(start, monkeypatch):
    runtime = start(node("a"))
    wait_for(lambda: runtime.loop_state.leading)
    monkeypatch.setattr("scheduler_core.worker.runtime.RESTING_COLLECT_SECONDS", 3600)
    add(runtime, pod("web"))
    assert wait_for(DecisionRecord.objects.first).node == "a"


def test_a_worker_that_starts_during_a_pause_binds_nothing_until_it_ends(start):
    set_pause(Pause.BINDING, "admin")
    start(node("a"), pod("web"))
    assert wait_for(PodRecord.objects.first).node == ""
    changes = ChangeCounter.read()

    set_pause(Pause.NOTHING, "admin")

    wait_for(PodRecord.objects.filter(node="a").exists)
    wait_for(lambda: ChangeCounter.read() > changes)


def test_the_loop_binds_while_the_database_is_locked(start):
    runtime = start(node("a"))

    with transaction.atomic():
        add(runtime, pod("web"))
        wait_for(lambda: runtime.recorder.buffered_decisions)

    assert wait_for(DecisionRecord.objects.first).outcome == "bound"


def test_old_records_are_pruned_while_new_ones_cannot_be_stored(start, monkeypatch):
    def flush(*_):
        raise OperationalError("database or disk is full")

    monkeypatch.setattr(recorder.Recorder, "flush", flush)
    Worker.objects.create(name="old", seen_at=timezone.now() - timedelta(days=1))

    start(node("a"))

    wait_for(lambda: not Worker.objects.filter(name="old").exists(), seconds=20)


def test_what_is_left_is_stored_at_the_stop_though_the_poller_hangs(start, monkeypatch):
    monkeypatch.setattr("scheduler_core.worker.runtime.STORE_SECONDS", 3600)
    runtime, hanging, release = start(node("a")), threading.Event(), threading.Event()
    monkeypatch.setattr(runtime.controls, "poll", lambda: (hanging.set(), release.wait()))
    add(runtime, pod("web"))
    wait_for(lambda: hanging.is_set() and runtime.recorder.buffered_decisions)

    try:
        runtime.stop()
        assert DecisionRecord.objects.get().name == "web"
    finally:
        release.set()


def test_a_stuck_loop_stops_the_heartbeat(start):
    runtime, release = start(node("a")), threading.Event()
    runtime.loop._loop.call_soon_threadsafe(release.wait)
    try:
        wait_for(lambda: not Worker.objects.warm().exists())
    finally:
        release.set()

    wait_for(Worker.objects.warm().exists)


def test_the_worker_ends_when_its_loop_dies(start, monkeypatch):
    runtime = start(node("a"))

    monkeypatch.setattr(runtime.loop.scheduler, "step", lambda: 1 / 0)

    assert isinstance(runtime.finished.result(60), ZeroDivisionError)


def test_a_task_gets_the_cluster_and_the_policy_only_from_a_warm_worker(start, monkeypatch):
    with pytest.raises(live.NotWarm):
        live.snapshot()

    monkeypatch.setattr(live, "runtime", start(node("a"), pod("web", on="a")))
    snapshot = live.snapshot()

    assert {"a", "web"} <= {each.name for each in snapshot.objects}
    assert (list(snapshot.policy.profiles), snapshot.revision) == (["berth"], Controls.current().revision_id)
