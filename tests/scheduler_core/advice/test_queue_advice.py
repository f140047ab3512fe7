"""What a tree of queues would do: its preview, and a replay of Jobs under it."""

import json

import pytest
import yaml

from berth.simulate.command import main
from scheduler_core.advice.preview import preview
from scheduler_core.errors import BadInput
from scheduler_core.policy.loading import parse_policy
from scheduler_core.worker.metrics import Metrics
from tests.builders import decode, pod
from tests.rig import Rig
from tests.scheduler_core.engine.test_queues import GPU, gpus, jobs, nodes, tree

SHARED = tree(a={}, b={"guarantee": gpus(4)})


def test_a_preview_says_who_would_start_and_who_would_be_evicted():
    objects = list(map(decode, (*nodes(1), *jobs("a", 8, on="n0"), *jobs("b", 3, 2))))
    found = preview(objects, parse_policy(tree(a={}, b={})), parse_policy(SHARED), 1_000_000)
    assert [one.name for one in found.newly_placed] == ["b-0", "b-1"]
    assert sorted((one.namespace, one.cause) for one in found.evicted) == [("a", "b/b-0")] * 2 + [("a", "b/b-1")] * 2


def test_metrics_follow_each_queue():
    rig, metrics = Rig(*nodes(1), policy=SHARED), Metrics()
    for arriving in (jobs("a", 8), jobs("b", 1, 2)):
        rig.put(*arriving)
        metrics.count(rig.report, leading=True)
    value = metrics.registry.get_sample_value
    assert [value("berth_queue_use", {"queue": queue, "resource": GPU}) for queue in "ab"] == [8, 0]
    names = "share", "wait_seconds_count", "evictions_total"
    assert [value(f"berth_queue_{name}", {"queue": "a"}) for name in names] == [1, 8, 2]
    assert value("berth_queue_waiting_pods", {"queue": "b"}) == 1


def job(team, name, hour, run_time, size=4, **fields):
    meta = {"namespace": team, "name": name, "creationTimestamp": f"2026-01-01T{hour:02}:00:00Z"}
    meta |= {"annotations": {"berth/run-time": run_time}} if run_time else {}
    template = {"spec": pod(name, requests=gpus(size), restartPolicy="Never")["spec"]}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta, "spec": {"template": template}} | fields


@pytest.fixture
def play(tmp_path, capsys):
    def play(document, played, *flags):
        for name, documents in (("nodes", nodes(1)), ("jobs", played), ("policy", [document] if document else [])):
            (tmp_path / name).write_text(yaml.safe_dump_all(documents))
        chosen = ["--policy", str(tmp_path / "policy")] if document else []
        assert main([str(tmp_path / "nodes"), "--replay", str(tmp_path / "jobs"), *chosen, *flags]) == 0
        return capsys.readouterr().out

    return play


PLAYED = [job("a", "one", 0, "4h"), job("a", "two", 0, "4h"), job("b", "late", 1, "1h")]


def test_without_queues_a_late_job_waits_for_the_first_to_end(play):
    found = json.loads(play(None, PLAYED, "-o", "json"))
    a, b = found["queues"]
    assert (found["by_namespace"], a["wait"]["longest"], a["evictions"]) == (True, 0, 0)
    assert (b["wait"]["median"], found["seconds"]) == pytest.approx((3 * 3600, 5 * 3600), abs=15)
    assert (a["share"][GPU], found["use"][GPU]) == pytest.approx((0.8, 0.9), abs=0.01)


def test_a_job_that_never_starts_shows_in_its_queues_row(play):
    out = play(SHARED, [job("a", "one", 0, "1h"), job("a", "huge", 0, "1h", size=9)])
    header, row = (line.split()[:3] for line in out.splitlines()[3:5])
    assert (header, row) == (["Queue", "Jobs", "Unfinished"], ["a", "2", "1"])
    assert "The waits leave out the Jobs that never started." in out


@pytest.mark.parametrize(("ignores_evictions", "unfinished"), [(False, 1), (True, 0)])
def test_a_borrower_outlives_its_eviction_by_its_pod_failure_policy(play, ignores_evictions, unfinished):
    borrower = job("a", "one", 0, "4h", size=8)
    rules = [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
    borrower["spec"] |= {"backoffLimit": 0} | ({"podFailurePolicy": {"rules": rules}} if ignores_evictions else {})
    a, _ = json.loads(play(SHARED, [borrower, PLAYED[-1]], "-o", "json"))["queues"]
    assert (a["evictions"], a["unfinished"]) == (1, unfinished)


def test_with_a_guarantee_it_starts_at_once_and_the_borrower_starts_over(play):
    found = json.loads(play(SHARED, PLAYED, "-o", "json"))
    a, b = found["queues"]
    assert (a["evictions"], a["unfinished"]) == (1, 0)
    assert (b["wait"]["longest"], a["lost_seconds"], found["seconds"]) == pytest.approx((0, 3600, 6 * 3600), abs=15)


def test_the_text_says_why_a_job_is_never_complete(play):
    times = {"startTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T03:00:00Z"}
    text = play(tree(a={"limit": gpus(4)}), [job("a", "past", 0, None, status=times), job("a", "big", 0, "1h", size=8)])
    assert "1 of 2 Jobs complete, over 3.0 h." in text
    assert "a has a limit of 4 GPUs and the pod needs 8, so it can never start" in text.partition("a/big")[2]


@pytest.mark.parametrize(("run_time", "problem"), [(None, "give it an annotation"), ("soon", "not a duration")])
def test_a_job_needs_a_run_time(play, run_time, problem):
    with pytest.raises(BadInput, match=f"a/one.*{problem}"):
        play(None, [job("a", "one", 0, run_time)])
