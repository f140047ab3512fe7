"""A limited operator finds no name of another team. The walks start from the URL table, so no route escapes them."""

import json
import re
from collections import defaultdict
from html import unescape
from itertools import product

import pytest
from asgiref.sync import async_to_sync
from django.apps import apps
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.test import Client
from django.urls import path
from ninja import NinjaAPI

from dashboard.access.scopes import NO_NAMESPACE, NOT_FOR_TEAMS, in_callers_scope
from dashboard.api.root import api
from scheduler_core.advice.scope.scope import Scope
from scheduler_core.models import (
    ApiToken,
    DecisionRecord,
    NodeRecord,
    PodRecord,
    Question,
    ServiceRecord,
    WorkloadRecord,
)
from scheduler_core.models.scoping import reading_as
from tests.accounts import client_of, make_user
from tests.advising import deployment
from tests.builders import manifest
from tests.dashboard.access.test_routes import routes
from tests.dashboard.advice.conftest import broker  # noqa: F401
from tests.dashboard.reading import names, text
from tests.two_teams import OUR_QUEUE, OURS, SECRET, THEIR_QUEUE, THEIRS, open_two_teams, within

pytestmark = pytest.mark.usefixtures("broker")

QUERIES = ("state=all&q=o", "state=all&node=hunted", "format=csv", "format=json")
WHAT_IFS = (
    {"drain": ["budget", "move", "gpu", "port"]},
    {"lose": ["a"], "scale": [["web", 40]]},
    {"upgrade": "pool", "surge": 1},
    {"rebalance": True, "fit": "web"},
    {"add": [["gpu", 2]]},
    {"manifest": json.dumps(within(OURS, deployment("urgent", 9, "3", priorityClassName="system-cluster-critical")))},
)


@pytest.fixture
def shop(db):
    """Takes the place of the usual cluster, also for `broker`."""
    return open_two_teams()


@pytest.fixture
def team(shop):
    return client_of("tess", namespaces=[OURS])


@async_to_sync
async def _download(response):
    return b"".join([part async for part in response]).decode()


def body(response):
    return unescape(_download(response) if response.streaming else response.text)


def objects():
    """By the first word of a route, the values that its parameters can take."""
    what_ifs = list(Question.objects.filter(kind=Question.Kind.WHAT_IF).values_list("subject"))
    return {
        "pods": {*PodRecord.objects.values_list("namespace", "name")}
        | {*DecisionRecord.objects.values_list("namespace", "name")},
        "workloads": [key.split("/") for key in WorkloadRecord.objects.values_list("key", flat=True)],
        "services": ServiceRecord.objects.values_list("namespace", "name"),
        "nodes": NodeRecord.objects.values_list("name"),
        "queues": [(name,) for name in ("company", "seated", "default", OUR_QUEUE, THEIR_QUEUE)],
        "what-if": what_ifs,
        **{word: [("1", "1")] for word in ("admin", "previews", "tokens")},
    }


def every_path():
    """Each route with each object that it can show. A route of a new kind fails here until `objects` knows it."""
    known = objects()
    for route in routes():
        template, parameters = re.subn(r"\(\?P<.*?\)\$?|<.*?>", "{}", route)
        rows = known[route.removeprefix("api/v1/").partition("/")[0]] if parameters else [()]
        assert rows, f"The cluster has nothing to show at {route}"
        yield from (f"/{template.format(*row)}" for row in rows)


def ask_what_if(client, **given):
    answer = client.post("/api/v1/what-if/", given, content_type="application/json")
    assert answer.status_code == 202, answer.text
    return answer.json()["url"]


def walk(client, stage, broker, paths):  # noqa: F811
    """What each address answers once the worker has answered all that the pages ask it."""
    for one in paths:
        if one.startswith("/api/"):
            client.get(one)
            broker.deliver()
    of_pods = [f"{one}?node=hunted" for one in paths if one.startswith(f"/api/v1/pods/{OURS}/") and "fixes" not in one]
    for one in of_pods:
        client.get(one)
    stage.settle()  # The leader rechecks the pods that were asked about.
    lists = [one for one in paths if one.removeprefix("/api/v1").count("/") <= 2 and not one.startswith("/admin")]
    addresses = [*paths, *of_pods, *(f"{one}?{query}" for one, query in product(lists, QUERIES))]
    return {address: body(client.get(address)) for address in addresses}


def test_no_route_names_another_team(team, shop, broker):  # noqa: F811
    everyone = client_of("olive")
    for given in WHAT_IFS:
        ask_what_if(team, **given)
        broker.deliver()
    ask_what_if(everyone, scale=[[f"{SECRET}-movable", 3]])
    broker.deliver()
    assert not Question.objects.exclude(error="")
    paths = [one for one in every_path() if SECRET not in one]
    api_paths = [one for one in paths if one.startswith("/api/")]
    script = Client(headers={"Authorization": f"Bearer {ApiToken.issue(User.objects.get(username='tess'), 'ci')}"})

    unlimited = "\n".join(walk(everyone, shop, broker, api_paths).values())
    for client, walked in ((team, paths), (script, api_paths)):
        seen = walk(client, shop, broker, walked)
        leaks = {address: re.findall(f".{{0,60}}{SECRET}.{{0,40}}", page, re.I)[:1] for address, page in seen.items()}
        assert {address: found for address, found in leaks.items() if found} == {}

    # Each way in which the other team is in the way is in this cluster, and is still told, without the name.
    limited = "\n".join(seen.values())
    phrases = {
        f"port 80/TCP is taken by {THEIRS}/": "port 80/TCP is taken by another team's pod",
        f"{SECRET}-label": "holds 1 pod with anti-affinity to the pod",
        f"1 held by {THEIRS}/": "1 held by another team's pod",
        f"Held by {THEIR_QUEUE} (8)": "Held by another queue (8)",
        f"Held by {THEIRS}/{SECRET}-sitter (1)": "Held by another team's pod (1)",
        f"with room held for {THEIRS}/": "with room held for another team's pod",
        f'"name": "{SECRET}-victim-0"': '"namespace": "", "name": "another team\'s pod", "uid": "", "priority": 0',
        f"Move {THEIRS}/{SECRET}-movable-0 off move": "Move another team's pod off move",
        f"The budget {THEIRS}/{SECRET}-budget allows no": '"kind":"Pod","message":"The reason is shown to that team."',
        f"({SECRET}-scratch)": "--delete-emptydir-data: another team's pod.",
        f'"by":"{OURS}/urgent': f'"by":"{OURS}/urgent',
        f"is under the budget {SECRET}-budget": "Another team's pod cannot leave it.",
        f"{SECRET}-taker-0 of default-scheduler took": "another team's pod of default-scheduler took",
        "is forbidden": '"message": "Another team\'s pod"',
    }
    assert [named for named in phrases if named not in unlimited] == []
    assert [unnamed for unnamed in phrases.values() if unnamed not in limited] == []


def test_another_teams_object_is_answered_like_one_that_does_not_exist(team, broker):  # noqa: F811
    ask_what_if(client_of("olive"), drain=["move"])

    def answer(address):
        response = team.get(address)
        page = re.sub(r'name="csrfmiddlewaretoken" value="\w+"', "", body(response))
        return response.status_code, page.replace("nobody", SECRET)

    lists = [one for one in every_path() if one.removeprefix("/api/v1").count("/") == 2 and "/admin" not in one]
    searches = (f"q={SECRET}", f"namespace={THEIRS}", f"pod={THEIRS}/{SECRET}-hunter", f"selector=app={SECRET}-loner")
    theirs = [one for one in every_path() if SECRET in one]
    assert {answer(one)[0] for one in theirs} == {404}
    lists = [one for one in lists if "pod" in one or ("q" in team.get(one).text and not one.startswith("/api/"))]
    for address in (*theirs, *(f"{one}?state=all&{search}" for one in lists for search in searches)):
        status, page = answer(address)
        assert SECRET not in page or (status, page) == answer(address.replace(SECRET, "nobody")), address
    token = Question.objects.get(kind=Question.Kind.WHAT_IF).subject
    assert [team.get(f"{start}/what-if/{token}/").status_code for start in ("", "/api/v1")] == [404, 404]


def test_counts_are_of_the_teams_own_pods(team, broker):  # noqa: F811
    own = PodRecord.objects.filter(namespace=OURS)
    assert team.get("/api/v1/").json()["pending"] == own.pending().count() < PodRecord.objects.pending().count()
    assert team.get("/api/v1/pods/?state=all").json()["count"] == own.count()
    assert team.get("/api/v1/").json()["minutes"] == []
    everyone = client_of("olive")
    for _ in range(2):
        ours, all_pods = (client.get("/api/v1/backlog/").json()["refused"] for client in (team, everyone))
        broker.deliver()
    assert 0 < ours <= own.pending().count() and ours < all_pods


def test_a_cause_is_found_by_what_is_shown_and_not_by_the_hidden_name(team):
    stored = PodRecord.objects.get(name="on-hold-0").cause
    (shown,) = [one for one in team.get("/api/v1/").json()["causes"] if "another team" in one["cause"]]
    assert shown["pods"] == 2
    assert names(team.get("/pods/", {"state": "all", "cause": shown["cause"]})) == ["on-hold-0", "on-hold-1"]
    assert names(team.get("/pods/", {"state": "all", "cause": stored})) == []


def test_a_nodes_page_counts_the_other_teams_pods(team):
    page = team.get("/nodes/move/")
    assert (names(page), text(page, "limited")) == (["web-0"], "Pods, workloads and counts are those of shop.")
    assert text(page, "pods").startswith("Pods 1, and 1 of other teams")


@pytest.mark.parametrize(
    "query", ["", "node=hunted", "outcome=preempting", "outcome=unschedulable&revision=1", "pod=hunter", "pod=shop/"]
)
def test_each_filter_of_decisions_gives_the_teams_own(team, query):
    ours, everything = (one.get(f"/api/v1/decisions/?{query}").json()["items"] for one in (team, client_of("olive")))
    assert [one["id"] for one in ours] == [one["id"] for one in everything if one["namespace"] == OURS]
    assert ours or query == "node=hunted"


def test_a_victim_learns_that_another_team_evicted_it(team):
    assert text(team.get(f"/pods/{OURS}/evicted-0/"), "evicted").endswith("on hunted for another team's pod.")


def test_only_a_fix_that_touches_another_team_loses_its_command(team, broker):  # noqa: F811
    for _ in range(2):
        fixes = team.get(f"/api/v1/pods/{OURS}/mover-0/fixes/").json()["fixes"]
        broker.deliver()
    (move,) = [fix for fix in fixes if fix["summary"].startswith("Move")]
    assert (move["command"], "ask an admin" in move["gives_up"]) == ("", True)
    in_full = client_of("olive").get(f"/api/v1/pods/{OURS}/mover-0/fixes/").json()["fixes"]
    others = [fix for fix in fixes if fix is not move]
    assert any(fix["command"] for fix in others) and all(fix in in_full for fix in others)


@pytest.mark.parametrize(
    "asking",
    [
        lambda name: {"scale": [[f"{name}-movable", 2]]},
        lambda name: {"fit": f"{name}-ns/{name}-movabl"},
        lambda name: {"manifest": json.dumps(within(f"{name}-ns", deployment(f"{name}-huge", 1)))},
        lambda name: {"manifest": json.dumps(manifest("Namespace", f"{name}-ns"))},
        lambda name: {"manifest": json.dumps(deployment("web", 1)), "namespace": f"{name}-ns"},
    ],
)
def test_a_what_if_cannot_ask_about_another_team(team, broker, asking):  # noqa: F811
    addresses = [ask_what_if(team, **asking(name)) for name in (SECRET, "nobody")]
    broker.deliver()
    real, made_up = (team.get(address).json()["error"] for address in addresses)
    assert real and real == made_up.replace("nobody", SECRET)


def test_a_what_if_is_shared_with_those_who_see_all_that_its_asker_saw(team):
    address = ask_what_if(client_of("both", namespaces=[OURS, "search"]), drain=["move"])
    readers = [team, client_of("peer", namespaces=[OURS, "search", "more"]), client_of("olive")]
    assert [reader.get(address).status_code for reader in readers] == [404, 200, 200]
    assert ["Drain move" in text(reader.get("/what-if/"), "recent") for reader in readers] == [False, True, True]


def test_a_token_has_its_holders_limit_whatever_session_comes_with_it(shop):
    secret = ApiToken.issue(make_user("tess", namespaces=[OURS]), "ci")
    answer = client_of("olive").get("/api/v1/pods/", headers={"Authorization": f"Bearer {secret}"})
    assert {one["namespace"] for one in answer.json()["items"]} == {OURS}


def test_without_a_namespace_only_the_own_account_opens(shop):
    nobody = client_of("new", namespaces=[])
    ask_what_if(client_of("olive"), drain=["move"])
    answers = {one: nobody.get(one) for one in every_path() if SECRET not in one}
    assert {one for one, answer in answers.items() if answer.status_code == 200} == {
        *("/admin/", "/admin/password_change/", "/admin/password_change/done/", "/tokens/", "/api/v1/openapi.json")
    }
    assert NO_NAMESPACE in body(answers["/"]) and answers["/api/v1/nodes/"].json() == {"detail": NO_NAMESPACE}


def test_each_operation_of_the_api_is_guarded_and_declared():
    views = [view for router in api._get_bound_routers() for view in router.path_operations.values()]
    operations = [operation.view_func for view in views for operation in view.operations]
    guard = in_callers_scope(print).__code__
    assert len(operations) > 15
    assert [one.__name__ for one in operations if one.__code__ is not guard or not hasattr(one, "limit")] == []


new_api = NinjaAPI(urls_namespace="new", auth=api.auth)
new_api.add_decorator(in_callers_scope)
new_api.get("/")(lambda request: "new")


def test_a_route_that_declares_nothing_is_refused(team, settings, monkeypatch):
    from dashboard import urls

    patterns, *names = new_api.urls
    for pattern in patterns:
        pattern.callback.authenticates_itself = True
    added = [path("new/", lambda request: HttpResponse("new")), path("new-api/", (patterns, *names))]
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": added + urls.urlpatterns})
    assert NOT_FOR_TEAMS in body(team.get("/new/"))
    everyone = client_of("olive")
    assert [client.get(one).status_code for one in ("/new/", "/new-api/") for client in (team, everyone)] == [
        403,
        200,
    ] * 2


def test_every_table_with_a_namespace_is_read_through_the_scope(shop):
    with_namespace = [one for one in apps.get_app_config("scheduler_core").get_models() if hasattr(one, "namespace")]
    seen = defaultdict(set)
    with reading_as(Scope.of([OURS])):
        for model in with_namespace:
            seen[model].update(model.objects.values_list("namespace", flat=True))
    assert len(seen) >= 5 and all(namespaces == {OURS} for namespaces in seen.values())
    assert all(model.objects.filter(namespace=THEIRS) for model in with_namespace)
