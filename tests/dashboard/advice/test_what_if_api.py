import re

import msgspec
import pytest
from django.test import Client

from scheduler_core.advice.what_if.forecast import Forecast
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.models import Question
from tests.accounts import client_of

WHAT_IF = "/api/v1/what-if/"
MANIFEST = "{kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, args: [hunter2]}]}}"


@pytest.fixture
def script(db):
    """A client with a token, and neither a login nor a CSRF cookie."""
    secret = client_of("cindy").post("/tokens/", {"name": "ci"}).context["secret"]
    return Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}"})


def ask(client, body):
    return client.post(WHAT_IF, body, content_type="application/json")


def test_a_script_asks_and_then_reads_the_forecast(broker, script, get):
    asked = ask(script, {"drain": ["a1"], "scale": [["db", 3]], "manifest": MANIFEST, "namespace": "shop"})
    url = asked.json()["url"]
    assert (asked.status_code, asked.json()) == (202, script.get(url).json())
    assert (asked.json()["working"], asked.json()["forecast"]) == (True, None)

    broker.deliver()

    answer = script.get(url).json()
    assert (answer["working"], answer["error"], answer["progress"]) == (False, "", 1)
    assert tuple(answer["forecast"]) == Forecast.__struct_fields__
    ends = {(one["namespace"], one["name"]): one["running"] for one in answer["forecast"]["workloads"]}
    assert (ends["shop", "p"], ends["default", "db"]) == (1, 3)
    assert "drain a1" in get(f"/what-if/{answer['id']}/").text
    assert Question.objects.get().asked_by == "cindy"
    assert "hunter2" not in str(list(Question.objects.values()))


def test_it_takes_a_token_or_a_login_with_its_csrf_token(broker, script):
    url, stranger, browser = ask(script, {"lose": ["a"]}).json()["url"], Client(), Client(enforce_csrf_checks=True)
    browser.cookies = client_of("otto").cookies

    assert ask(stranger, {"lose": ["a"]}).status_code == stranger.get(url).status_code == 401
    assert (ask(browser, {"lose": ["a"]}).status_code, browser.get(url).status_code) == (403, 200)
    assert len(broker.sent) == 1


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "Name a change"),
        ({"manifest": " \n"}, "Name a change"),
        ({"drian": ["a1"]}, "unknown field `drian`"),
        ({"drain": "a1"}, "Expected `array`, got `str` - at `$.drain`"),
        ({"scale": [["web", -1]]}, "negative"),
        ({"add": [["a1", 5001]]}, "5,000"),
        ({"manifest": "#" * (1 << 20) + "#"}, "1048576"),
        ({"manifest": MANIFEST, "namespace": "Shop"}, "not the name of a namespace"),
        ("drain=a1", "malformed"),
        (b'{"fit": "\xff"}', "UTF-8"),
    ],
)
def test_a_body_that_cannot_be_meant_is_refused_at_once(broker, script, body, words):
    response = ask(script, body)

    assert (response.status_code, broker.sent) == (422, [])
    assert words in response.json()["detail"]


@pytest.mark.parametrize("name", ["a11", "a1\0"])
def test_what_only_the_worker_can_find_wrong_is_the_error(broker, script, name):
    url = ask(script, {"drain": [name]}).json()["url"]
    broker.deliver()

    answer = script.get(url).json()
    assert (answer["working"], answer["forecast"], "Did you mean a1?" in answer["error"]) == (False, None, True)
    assert script.get(f"{WHAT_IF}unknown/").status_code == 404


def test_a_what_if_that_would_have_to_wait_for_a_thread_is_not_accepted(broker, script):
    *accepted, refused = (ask(script, {"lose": ["a"]}) for _ in range(4))
    assert ([one.status_code for one in accepted], refused.status_code) == ([202] * 3, 429)
    assert (refused.headers["Retry-After"], Question.objects.count()) == ("10", 3)

    broker.deliver()

    assert all(script.get(one.json()["url"]).json()["forecast"] for one in accepted)
    assert ask(script, {"lose": ["a"]}).status_code == 202


def test_the_schema_has_every_change_and_every_field_of_the_answer(script):
    document = script.get("/api/v1/openapi.json").json()
    schemas = document["components"]["schemas"]

    assert set(schemas["WhatIfIn"]["properties"]) == {*Scenario.__struct_fields__, "manifest", "namespace"}
    assert tuple(schemas["Forecast"]["properties"]) == Forecast.__struct_fields__
    assert "WhatIfOut" in str(document["paths"][WHAT_IF]["post"]["responses"]["202"])
    assert set(re.findall(r'#/components/schemas/([^"]+)', msgspec.json.encode(document).decode())) <= set(schemas)
