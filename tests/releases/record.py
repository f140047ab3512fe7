"""Stores a small database of this version, which every later one must open. Run it once for each release.

uv run python -m tests.releases.record
"""

import contextlib
import json
import sqlite3
import tempfile
from importlib.metadata import version
from pathlib import Path

from scheduler_core.objects.node import ZONE
from tests.builders import node, pod, service
from tests.commands import query
from tests.support.berth import Berth

WEB = {"app": "web"}
CLUSTER = [
    node("east", {ZONE: "east"}),
    node("west", {ZONE: "west"}),
    node("down", {ZONE: "west"}, ready="False"),
    service("web", WEB),
    pod("filler-east", requests={"cpu": "3"}, on="east"),
    pod("filler-west", requests={"cpu": "3"}, on="west"),
    pod("web", WEB),
    pod("urgent", requests={"cpu": "2"}, priority=100),
    pod("too-big", requests={"cpu": "64"}),
]
OUTCOMES = {("web", "bound"), ("urgent", "preempting"), ("urgent", "bound"), ("too-big", "unschedulable")}


def main():
    with tempfile.TemporaryDirectory() as name:
        (dump := Path(name, "dump.json")).write_text(json.dumps({"kind": "List", "items": CLUSTER}))
        with Berth(Path(name), f"--from={dump}") as berth:
            berth.wait_until_ready()
            decided = "SELECT name, outcome FROM scheduler_core_decisionrecord"
            berth.wait_until(lambda: set(query(berth, decided)) >= OUTCOMES)
            berth.stop()
        query(berth, "UPDATE scheduler_core_worker SET cluster = 'dump.json'")
        # Only `berth worker` writes this row, and that needs PostgreSQL.
        owner = "(id, address, uid) VALUES (1, 'https://cluster.example', 'uid-of-kube-system')"
        query(berth, f"INSERT INTO scheduler_core_ownerrecord {owner}")
        with contextlib.closing(sqlite3.connect(berth.data_dir / "berth.sqlite3")) as database:
            stored = Path(__file__).with_name(f"{version('berth-scheduler')}.sql")
            stored.write_text("\n".join(database.iterdump()) + "\n")
    print(f"Wrote {stored}")


if __name__ == "__main__":
    main()
