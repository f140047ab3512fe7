"""From a page to a task and back."""

import json
from datetime import timedelta

import pytest
from django.db.models import F
from kombu.exceptions import OperationalError

from dashboard.advice.questions import preview_of, ranked_backlog
from scheduler_core.errors import BadInput
from scheduler_core.models import Question
from scheduler_core.objects.node import ZONE
from scheduler_core.worker import live
from scheduler_core.worker.app import app
from scheduler_core.worker.questions import cpu_throttle
from scheduler_core.worker.questions.asking import TASK_THREADS
from scheduler_core.worker.records.retention import Retention
from tests.accounts import client_of
from tests.advising import deployment, quota, taint
from tests.builders import node, pod
from tests.dashboard.reading import text
from tests.shop import replica

HUGE = "/pods/default/huge/"
FIXES = f"/api/v1{HUGE}fixes/"


@pytest.fixture
def post(db):
    client = client_of("otto")
    return lambda **fields: client.post("/what-if/", fields)


def age_questions(**span):
    Question.objects.update(**{field: F(field) - timedelta(**span) for field in ("asked_at", "changed_at")})


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def test_many_views_of_a_pod_send_one_task_and_then_show_its_answer(broker, get):
    assert "Waiting for a worker" in get(HUGE).text
    assert (get(FIXES).json()["working"], len(broker.sent)) == (True, 1)

    broker.deliver()

    answer = get(FIXES).json()
    assert (answer["working"], answer["fixes"][0]["nodes"]) == (False, ["b1"])
    assert answer["fixes"][0]["summary"] in get(HUGE).text
    assert not broker.sent


def test_an_old_answer_stays_until_a_new_one_has_come(shop, broker, get):
    get(FIXES)
    broker.deliver()
    shop.put(node("large", allocatable={"cpu": "8"}, unschedulable=True))
    age_questions(seconds=31)

    meanwhile = get(FIXES).json()
    broker.deliver()

    assert (meanwhile["working"], meanwhile["fixes"][0]["nodes"]) == (True, ["b1"])
    assert get(FIXES).json()["fixes"][0]["command"] == "kubectl uncordon large"


@pytest.mark.parametrize("path", [HUGE, FIXES, "/what-if/", "/api/v1/backlog/"])
def test_a_command_that_version_0_1_stored_is_not_shown(shop, broker, get, path):
    shop.put(node("large", allocatable={"cpu": "8"}, unschedulable=True))
    get(path)
    broker.deliver()
    assert "kubectl uncordon large" in get(path).text

    answer = json.loads(Question.objects.get().answer)
    del answer["safe_commands"]
    Question.objects.update(answer=json.dumps(answer))

    shown = get(path).text
    assert ("Uncordon large" in shown, "kubectl uncordon" in shown) == (True, False)


def test_a_pod_that_is_not_refused_has_no_fixes_and_costs_no_task(broker, get):
    assert "What would fix it" not in get("/pods/default/web-0/").text
    assert (get("/api/v1/pods/default/gated/fixes/").json()["fixes"], broker.sent) == ([], [])
    assert get("/api/v1/pods/default/nobody/fixes/").status_code == 404


def test_events_that_may_not_be_listed_cost_no_fix(broker, get, monkeypatch):
    monkeypatch.setattr(live, "autoscaler_events", raising(BadInput("events is forbidden")))
    get(HUGE)
    broker.deliver()

    text = get(HUGE).text
    assert ("events is forbidden" in text, "Lower the cpu request" in text) == (True, True)


def test_text_from_the_cluster_stays_text_in_a_fix(shop, broker, get):
    shop.put(node("large", allocatable={"cpu": "8"}, taints=[taint("<script>")]))
    for path in (HUGE, "/what-if/"):
        get(path)
        broker.deliver()

        text = get(path).text
        assert ("&lt;script&gt;" in text, "<script>" in text) == (True, False)


def test_the_backlog_is_ranked_in_the_api(broker, get):
    get("/api/v1/backlog/")
    broker.deliver()

    answer = get("/api/v1/backlog/").json()
    assert (answer["refused"], answer["changes"][0]["places"]) == (4, 3)


def test_a_broker_that_is_down_is_named_and_tried_again_later(broker, get, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(app, "send_task", raising(OperationalError()))
        assert "The broker is down" in get(HUGE).text
    age_questions(seconds=31)

    assert (get(FIXES).json()["error"], len(broker.sent)) == ("", 1)


def test_a_what_if_shows_its_verdict_and_what_stops_the_change(shop, broker, get, post):
    custom = {"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "<b>orders</b>"}}

    address = post(manifest=json.dumps([quota(pods=0), deployment("api", 2), custom])).url
    broker.deliver()

    page = get(address).text
    assert "The change does not go through: the API server would refuse pods of Deployment default/api" in page
    assert "exceeded quota: team" in page.partition('id="not-created"')[2]
    assert "&lt;b&gt;orders" in page.partition('id="skipped"')[2]


def test_an_upgrade_is_shown_node_by_node(shop, broker, get, post):
    address = post(upgrade=f"{ZONE}=a", surge="1").url
    broker.deliver()

    page = get(address)
    on_a1 = get("/api/v1/pods/?state=all&node=a1").json()["count"]
    assert "3 of 3 nodes replaced" in text(page, "upgrade")
    assert f"a1 Replaced {on_a1} 0 a2 Replaced" in text(page, "upgrade")
    assert 'name="surge" value="1"' in page.text


def test_a_rebalancing_lists_its_moves(shop, broker, get, post):
    shop.put(
        *(node(name, {"pool": "spare"}) for name in ("s1", "s2")),
        *(replica("small", on, on=on, requests={"cpu": "2"}) for on in ("s1", "s2")),
        pod("wide", requests={"cpu": "3"}, nodeSelector={"pool": "spare"}),
    )
    address = post(rebalance="on").url
    broker.deliver()

    page = get(address)
    assert "default/small-s" in text(page, "moves")
    assert "default/wide" in text(page, "moves")
    assert page.context["form"]["rebalance"].value() == "on"


def test_a_manifest_goes_to_the_namespace_that_is_given(broker, get, post):
    address = post(manifest="{kind: Pod, metadata: {name: p}, spec: {containers: [{name: c}]}}", namespace="team").url
    broker.deliver()

    assert "Pod team/p" in get(address).text


def test_a_what_if_changes_nothing_and_keeps_no_manifest(shop, broker, get, post):
    before = shop.scheduler.snapshot()
    manifest = "  kind: Pod\r\n  metadata: {name: p}\r\n  spec: {containers: [{name: c, args: [hunter2]}]}\r\n"

    address = post(drain=" a1,  a2 ", manifest=manifest).url
    broker.deliver()

    assert "Pod default/p" in get(address).text
    assert shop.scheduler.snapshot() == before
    assert "hunter2" not in address + str(list(Question.objects.values()))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "Name a change"),
        ({"scale": "web"}, "Say how many replicas"),
        ({"replicas": "0"}, "Name the workload"),
        ({"surge": "2"}, "name the nodes to upgrade"),
        ({"drain": "a1", "namespace": "My Team"}, "not the name of a namespace"),
        ({"count": "2"}, "Name the node to copy"),
        ({"add": "a1", "count": "5001"}, "5000"),
        ({"manifest": "#" * (1 << 20) + "#"}, "at most 1048576 characters"),
    ],
)
def test_a_form_that_cannot_be_meant_is_refused_at_once(broker, post, fields, words):
    response = post(**fields)

    assert (response.status_code, words in response.text, broker.sent) == (400, True, [])


@pytest.mark.parametrize(
    ("fields", "words"), [({"drain": "a11"}, "Did you mean a1?"), ({"manifest": "kind: [Pod"}, "The manifest")]
)
def test_what_only_the_worker_can_find_wrong_is_shown_in_place_of_the_answer(broker, get, post, fields, words):
    address = post(**fields).url
    broker.deliver()

    assert words in get(address).text


def test_only_a_few_what_ifs_may_wait_and_one_that_no_worker_takes_is_given_up(broker, get, post):
    address, _, _ = (post(lose="a").url for _ in range(3))
    assert "which is the limit" in post(lose="a").text

    age_questions(minutes=6)
    broker.deliver()

    assert "No worker took the question" in get(address).text
    assert post(lose="a").status_code == 302


def test_a_task_reports_progress_and_one_that_would_never_end_is_given_up(broker, get, post, monkeypatch):
    monkeypatch.setattr(cpu_throttle, "SLICE_SECONDS", 0)
    monkeypatch.setattr(cpu_throttle, "REPORT_SECONDS", 0)
    post(lose="a")
    broker.deliver()
    assert Question.objects.get().stage

    monkeypatch.setattr(cpu_throttle, "MOST_WORK_SECONDS", 0)
    address = post(lose="a").url
    broker.deliver()

    assert "Berth gave up after" in get(address).text


def test_long_questions_cannot_take_all_of_a_workers_threads(broker, post):
    previews = [preview_of(1, candidate).question for candidate in range(2, 12)]
    for _ in range(10):
        post(lose="a")
        ranked_backlog()

    assert "3 previews are under way" in previews[-1].problem
    assert len(broker.sent) == Question.objects.count() == 7 < TASK_THREADS


def test_a_task_that_is_delivered_twice_runs_once(broker, get):
    get(HUGE)
    [task] = broker.sent
    broker.deliver()
    first = Question.objects.get().answered_at

    broker.sent.append(task)
    broker.deliver()

    assert Question.objects.get().answered_at == first


def test_answers_are_pruned_after_a_day(broker, post):
    post(lose="a")
    age_questions(hours=25)
    post(lose="b")

    retention = Retention()
    while retention.step():
        pass

    assert [question.title for question in Question.objects.all()] == ["lose b"]
