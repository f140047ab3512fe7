import csv
import io
import json
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync

from dashboard.views import export
from scheduler_core.models import DecisionRecord
from tests.builders import node, pod
from tests.dashboard.reading import text
from tests.stage import Stage


@pytest.fixture
def history(db):
    """A minute apart: `early` is placed and later deleted, `stuck` is refused, and `late` is placed."""
    stage = Stage(node("a"), pod("early"))
    for manifest in (pod("stuck", requests={"cpu": "9"}), pod("late")):
        stage.now += 60
        stage.put(manifest)
    stage.delete(pod("early"))
    DecisionRecord.objects.filter(name="late").update(revision=2)
    return DecisionRecord.objects.get(name="stuck").at


def listed(page):
    return [decision.name for decision in page.context["history"].items]


@async_to_sync
async def download(response):
    return b"".join([part async for part in response]).decode()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", ["late", "stuck", "early"]),
        ("pod=early", ["early"]),
        ("pod=default/early&outcome=bound", ["early"]),
        ("pod=elsewhere/early", []),
        ("node=a", ["late", "early"]),
        ("node=a&revision=2", ["late"]),
        ("outcome=unschedulable", ["stuck"]),
        ("outcome=bound&revision=1", ["early"]),
        ("outcome=bound&revision=3", []),
    ],
)
def test_history_is_filtered_and_outlives_its_pods(history, get, query, expected):
    assert listed(get(f"/decisions/?{query}")) == expected


def test_times_are_utc_unless_they_say_otherwise(history, get):
    since, before = history - timedelta(seconds=30), history + timedelta(hours=2, seconds=30)
    assert listed(get("/decisions/", {"since": f"{since:%FT%T}", "before": f"{before:%FT%T}+02:00"})) == ["stuck"]


def test_it_pages_by_key_and_dates_the_oldest_record(history, get):
    first = get("/decisions/?limit=2")
    assert listed(get(f"/decisions/?limit=2&cursor={first.context['history'].next}")) == ["early"]
    assert f"{history - timedelta(minutes=1):%H:%M} UTC" in text(first, "oldest")


def test_an_export_holds_every_match_across_batches(history, get, monkeypatch):
    monkeypatch.setattr(export, "BATCH", 1)
    as_json = json.loads(download(get("/decisions/?node=a&limit=1&format=json")))
    as_csv = csv.DictReader(io.StringIO(download(get("/decisions/?node=a&limit=1&format=csv"))))
    assert [row["name"] for row in as_json] == [row["name"] for row in as_csv] == ["late", "early"]
    assert json.loads(download(get("/decisions/?node=b&format=json"))) == []


@pytest.mark.parametrize("typed", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1", '=",\n=2'])
def test_no_text_in_a_csv_can_become_a_formula(history, get, typed):
    DecisionRecord.objects.update(message=typed)
    (row,) = csv.DictReader(io.StringIO(download(get("/decisions/?pod=late&format=csv")), newline=""))
    assert row["message"] == f"'{typed}"


def test_a_bad_filter_stops_an_export(history, get):
    assert "was ignored" in text(get("/decisions/?since=yesterday&format=csv"), "ignored-since")


def test_a_time_in_the_address_fills_its_field_in_utc(shop, get):
    assert 'name="since" value="2026-03-01T01:10:00"' in get("/decisions/?since=2026-03-01T03:10%2B02:00").text
