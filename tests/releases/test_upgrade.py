"""Each release's stored database opens whole. Before a release, tests/releases/record.py renews that version's."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from tests.commands import run_berth

RELEASES = sorted(Path(__file__).parent.glob("*.sql"))

READ_EVERYTHING = """
from django.apps import apps
from django.contrib.auth.models import User
from django.test import Client
from scheduler_core.models import DecisionRecord, PolicyRevision
from scheduler_core.policy.loading import parse_policy

for model in apps.get_models():
    list(model.objects.all())
for revision in PolicyRevision.objects.all():
    parse_policy(revision.document)
for decision in DecisionRecord.objects.all():
    evidence, roster = decision.evidence, decision.roster
    if decision.outcome == "bound":
        assert evidence.ranking.nodes(roster)[0].node == decision.node
    assert all(refusal.nodes(roster).sum() == refusal.count for refusal in evidence.refusals)
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.get(username="admin"))
print(client.get("/pods/default/too-big/").content.decode())
"""


def contents(database, columns):
    return {table: set(database.execute(f"SELECT {names} FROM {table}")) for table, names in columns.items()}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_released_database_keeps_every_value_and_can_be_read(release, tmp_path):
    env = {"BERTH_DATA_DIR": str(tmp_path)}
    with contextlib.closing(sqlite3.connect(tmp_path / "berth.sqlite3")) as database:
        database.executescript(release.read_text())
        columns = dict(
            database.execute(
                """SELECT t.name, group_concat('[' || c.name || ']') FROM sqlite_master t, pragma_table_info(t.name) c
                WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' GROUP BY t.name"""
            )
        )
        before = contents(database, columns)

        migrated = run_berth("shell", "--command", "from berth.processes.startup import migrate; migrate()", env=env)

        assert migrated.returncode == 0, migrated.stderr
        after = contents(database, columns)
    assert len(before["scheduler_core_decisionrecord"]) >= 4
    assert before["scheduler_core_ownerrecord"]
    assert [table for table, rows in before.items() if not rows <= after[table]] == []
    read = run_berth("shell", "--no-imports", "--command", READ_EVERYTHING, env=env)
    assert "Insufficient cpu" in read.stdout, read.stderr
