"""Stores a small SQLite and PostgreSQL database of this version, which every later version must open.

Run it once for each release: uv run python -m tests.releases.record
"""

import contextlib
import json
import re
import secrets
import sqlite3
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlencode

from scheduler_core.objects.node import ZONE
from tests.builders import enabling, node, owned_by, pod, pod_term, policy, service
from tests.commands import query
from tests.production.deployment import Deployment
from tests.production.servers import Postgres, Valkey
from tests.support.berth import Berth
from tests.support.control_plane import ControlPlane
from tests.support.processes import wait_for

HERE = Path(__file__).parent
SECRET_KEY = "a key for tests"
REVISIONS = "/admin/scheduler_core/policyrevision/"
WEB = {"app": "web"}
CLUSTER = [
    node("east", {ZONE: "east"}),
    node("west", {ZONE: "west", "old": "yes"}),
    node("down", {ZONE: "west"}, ready="False"),
    node("gpu", {ZONE: "east"}, taints=[{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}]),
    service("web", WEB),
    {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100},
    *(pod(f"filler-{on}", requests={"cpu": "3"}, on=on, terminationGracePeriodSeconds=0) for on in ("east", "west")),
    *(pod(f"web-{number}", WEB, meta=owned_by("ReplicaSet", "web")) for number in range(2)),
    pod("urgent", requests={"cpu": "2"}, priorityClassName="urgent"),
    pod("too-big", requests={"cpu": "64"}),
    pod("lonely", affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [pod_term({"a": "b"})]}}),
    pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
]
OUTCOMES = {
    ("web-0", "bound"),
    ("web-1", "bound"),
    ("urgent", "preempting"),
    ("urgent", "bound"),
    ("too-big", "unschedulable"),
    ("lonely", "unschedulable"),
}
DRAFT = policy(enabling(NodeLabel={"absentLabels": ["old"]}, ServiceAntiAffinity={"label": ZONE}))
WHAT_IF = {
    "drain": "west",
    "add": "gpu",
    "fit": "default/web-0",
    "manifest": json.dumps(pod("new", priority=1000, requests={"cpu": "3"})),
}


def use(web, plane, ask_database):
    """Leaves a row of every kind, by doing what users do. Returns what the test needs to read them back."""
    plane.create_all(each for each in CLUSTER if each["kind"] != "Pod")
    for each in CLUSTER:
        if each["kind"] == "Pod":
            plane.create(each)
    wait_for(lambda: set(ask_database("SELECT name, outcome FROM scheduler_core_decisionrecord")) >= OUTCOMES)
    cookie = web.log_in()

    def submit(path, page=None, **fields):
        hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', web.page(page or path, cookie))
        token = secrets.token_hex(16)
        headers = {"Cookie": f"{cookie}; csrftoken={token}", "Content-Type": "application/x-www-form-urlencoded"}
        body = urlencode(dict(hidden) | fields | {"csrfmiddlewaretoken": token})
        response = web.request(path, "POST", body=body, headers=headers)
        assert response.status in (200, 302), response.data.decode()
        return response

    token = re.search(r"berth_[\w-]+", submit("/tokens/", name="Reports").data.decode())[0]
    submit("/admin/auth/user/add/", username="olive", role="operators", usable_password="false")
    web.page(submit(f"{REVISIONS}import/", comment="No old nodes", text=json.dumps(DRAFT)).headers["Location"], cookie)
    forecast = submit("/what-if/", **WHAT_IF).headers["Location"]
    fixes = [f"/api/v1/pods/default/{name}/fixes/" for name in ("too-big", "lonely")]
    for path in (*fixes, "/api/v1/backlog/"):
        web.page(path, cookie)
    wait_for(lambda: ask_database("SELECT count(*) FROM scheduler_core_question WHERE state = 'done'") == [(5,)])
    submit("/admin/pause/", "/admin/", pause="preemption", reason="A migration is under way")

    decisions = ask_database("SELECT name, id FROM scheduler_core_decisionrecord ORDER BY id")
    twins = [  # Each is a page, and a route of the API.
        *(f"/pods/default/{name}/?decision={number}" for name, number in decisions),
        *("/pods/?state=all", "/nodes/?state=all", "/nodes/down/", "/services/", "/services/default/web/"),
        *("/decisions/", "/status-updates/"),
    ]
    admin = ["/admin/", f"{REVISIONS}1/", f"{REVISIONS}2/", f"{REVISIONS}add/?from=2", "/admin/auth/user/"]
    return {
        "secret_key": SECRET_KEY,
        "cookie": cookie,
        "token": token,
        "pages": ["/", "/what-if/", forecast, "/previews/1/2/", "/tokens/", *admin, *twins],
        "api": dict.fromkeys([*(f"/api/v1{path}" for path in twins), *fixes, "/api/v1/backlog/"]),
    }


def store(name, sql, recording, env):
    """Beside the database goes what this version's API makes of it."""
    (folder := HERE / version("berth-scheduler")).mkdir(exist_ok=True)
    (folder / f"{name}.sql").write_text(sql)
    recording["now"] = datetime.now(UTC).isoformat()
    visit = [sys.executable, HERE / "visit.py"]
    answers = subprocess.check_output(visit, input=json.dumps(recording).encode(), env=env)
    (folder / f"{name}.json").write_text(json.dumps(recording | {"api": json.loads(answers)}) + "\n")
    print(f"Wrote {folder / name}.sql")


def record_sqlite(folder, plane):
    with Berth(folder, f"--kubeconfig={plane.kubeconfig}", env={"BERTH_SECRET_KEY": SECRET_KEY}) as berth:
        recording = use(berth.wait_until_ready(), plane, lambda sql: query(berth, sql))
        berth.stop()
    query(berth, "UPDATE scheduler_core_worker SET name = 'worker', leader = ''")  # They hold the host's name.
    with contextlib.closing(sqlite3.connect(berth.data_dir / "berth.sqlite3")) as database:
        sql = "\n".join(database.iterdump()) + "\n"
    store("sqlite", sql, recording, {"BERTH_DATA_DIR": str(berth.data_dir)})


def record_postgresql(folder, plane):
    with Postgres() as postgres, Valkey(folder) as valkey:
        with Deployment(folder, postgres, postgres.create_database(), valkey, plane.kubeconfig) as deployment:
            deployment.env["BERTH_SECRET_KEY"] = SECRET_KEY
            deployment.run("migrate").check_returncode()
            web, worker = deployment.web(), deployment.worker()
            web.wait_until(lambda: web.status("/readyz") == 200)
            recording = use(web, plane, deployment.query)
            worker.stop()
        deployment.query("UPDATE scheduler_core_worker SET name = 'worker', leader = ''")
        dump = postgres.run("pg_dump", "--inserts", "--no-owner", deployment.env["DATABASE_URL"]).decode()
        sql = re.sub(r"^(--.*|\\(un)?restrict .*|)\n", "", dump, flags=re.MULTILINE)  # Only psql reads \restrict.
        store("postgresql", sql, recording, deployment.env)


def main():
    with tempfile.TemporaryDirectory() as name, ControlPlane(folder := Path(name)) as plane:
        for record in (record_sqlite, record_postgresql):
            plane.reset()
            record(folder, plane)


if __name__ == "__main__":
    main()
