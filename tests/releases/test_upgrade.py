"""Each release's stored databases open whole. At a release, tests/releases/record.py adds that version's."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import msgspec
import psycopg
import pytest

from scheduler_core.advice.backlog import Backlog
from scheduler_core.advice.preview import Preview
from scheduler_core.advice.what_if.forecast import Forecast
from scheduler_core.engine.reporting.evidence import Evidence
from scheduler_core.models.decisions import pack_all, unpack
from scheduler_core.policy.loading import parse_policy
from scheduler_core.worker.questions.answers import PodAdvice
from tests.commands import run_berth
from tests.production.servers import Postgres

HERE = Path(__file__).parent
DUMPS = sorted(HERE.glob("*/*.sql"))
ANSWER_TYPES = {"fixes": PodAdvice, "backlog": Backlog, "what-if": Forecast, "preview": Preview}
FREE_TO_CHANGE = {"summary", "detail", "why_not", "working"}  # Wording for people, and whether a worker was asked.
COLUMNS = {
    "sqlite": """SELECT t.name, group_concat('"' || c.name || '"') FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' GROUP BY t.name""",
    "postgresql": """SELECT table_name, string_agg(quote_ident(column_name), ',') FROM information_schema.columns
        WHERE table_schema = 'public' GROUP BY table_name""",
}


@pytest.fixture(params=DUMPS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def dump(request):
    return request.param


@pytest.fixture
def restored(dump, tmp_path):
    """A connection to the restored database, and the environment in which Berth uses it."""
    env = {"BERTH_DATA_DIR": str(tmp_path)}
    if dump.stem == "sqlite":
        with contextlib.closing(sqlite3.connect(tmp_path / "berth.sqlite3")) as database:
            database.executescript(dump.read_text())
            yield database, env
    else:
        with Postgres() as server, psycopg.connect(server.url(), autocommit=True) as database:
            database.execute(dump.read_text() + "RESET search_path")
            yield database, env | {"DATABASE_URL": server.url(), "BERTH_SECRET_KEY": "a key for tests"}


def contents(database, columns):
    return {table: set(map(repr, database.execute(f"SELECT {names} FROM {table}"))) for table, names in columns.items()}


def lost(old, new, path="", ignored=()):
    """The paths of the values in `old` that `new` lacks or has changed. `new` may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old if key not in ignored]
        return [one for key in keys for one in lost(old[key], new.get(key, "absent"), f"{path}.{key}", ignored)]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return lost(dict(enumerate(old)), dict(enumerate(new)), path, ignored)
    return [] if old == new else [f"{path}: {old!r} became {new!r}"]


def lost_in_decoding(database):
    """msgspec skips a field that it does not know, so a renamed field would read as its default without an error."""
    evidence = database.execute("SELECT packed_evidence FROM scheduler_core_decisionrecord").fetchall()
    answers = database.execute("SELECT kind, answer FROM scheduler_core_question").fetchall()
    assert evidence and {kind for kind, _ in answers} == ANSWER_TYPES.keys()
    for (packed,) in evidence:
        yield from lost(unpack(packed, object), unpack(pack_all([unpack(packed, Evidence)])[0], object), "evidence")
    for kind, answer in answers:
        decoded = msgspec.json.decode(answer, type=ANSWER_TYPES[kind])
        yield from lost(json.loads(answer), json.loads(msgspec.json.encode(decoded)), kind)


def test_a_released_database_keeps_every_value_and_shows_what_it_showed(dump, restored):
    database, env = restored
    recording = json.loads(dump.with_suffix(".json").read_text())
    columns = dict(database.execute(COLUMNS[dump.stem]))
    before = contents(database, columns)

    migrated = run_berth("shell", "--command", "from berth.processes.startup import migrate; migrate()", env=env)

    assert migrated.returncode == 0, migrated.stderr
    after = contents(database, columns)
    assert [table for table, rows in before.items() if not rows <= after[table]] == []
    assert list(lost_in_decoding(database)) == []
    for (document,) in database.execute("SELECT document_json FROM scheduler_core_policyrevision").fetchall():
        assert "berth" in parse_policy(json.loads(document)).profiles
    visit = [sys.executable, HERE / "visit.py"]
    visited = subprocess.run(visit, input=json.dumps(recording), env=os.environ | env, capture_output=True, text=True)
    assert visited.returncode == 0, visited.stderr
    assert lost(recording["api"], json.loads(visited.stdout), ignored=FREE_TO_CHANGE | {"command"}) == []
    assert "kubectl" in json.dumps(recording["api"]) and "kubectl" not in visited.stdout  # Its commands were unsafe.
