"""How long each page takes over HTTP on a large cluster: `uv run python -m benchmarks.pages`.

The real engine judges the pods and the real writer stores them, in a temporary SQLite database. The history is then
filled with copies of those decisions, evidence and all, and the worker's tasks answer what the pages ask. Every page
and its twin in the API is timed for an operator who sees all, and for one who is limited to two of the 20 namespaces.
It exits 1 if any is over the limit.
"""

import argparse
import gc
import os
import statistics
import sys
import time
from datetime import timedelta
from itertools import product
from unittest import mock

import django
import urllib3

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.conf import settings  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.urls import resolve  # noqa: E402
from django.utils import timezone  # noqa: E402

from scheduler_core.models import Bucket, DecisionRecord, PodRecord, Question, QueueBucket, WorkloadRecord  # noqa: E402
from scheduler_core.models.buckets import BUCKET_SECONDS  # noqa: E402
from scheduler_core.objects.node import HOSTNAME, ZONE  # noqa: E402
from scheduler_core.policy.loading import read_policy  # noqa: E402
from scheduler_core.worker import live  # noqa: E402
from scheduler_core.worker.app import app  # noqa: E402
from tests.accounts import client_of  # noqa: E402
from tests.browser.site import Site  # noqa: E402
from tests.builders import node, owned_by, pod, service  # noqa: E402
from tests.dashboard.access.test_routes import routes  # noqa: E402
from tests.dashboard.advice.conftest import Broker  # noqa: E402
from tests.gang_builders import gang  # noqa: E402
from tests.stage import Stage  # noqa: E402

LIMIT_MS = 300
TEAMS = 20
SERVICES = 200
POD_SIZES = 200
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def a_node(index):
    labels = {ZONE: f"zone-{index % 3}", "pool": f"pool-{index % 7}"}
    taints = [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}] * (index % 11 == 0)
    ready = "False" if index % 97 == 0 else "True"
    resources = {"cpu": str(8 << index % 3), "memory": "64Gi"}
    return node(
        f"node-{index}", labels, ready=ready, allocatable=resources, taints=taints, unschedulable=index % 89 == 0
    )


def a_pod(prefix, index, workloads, **spec):
    app = f"app-{index % workloads}"
    meta = owned_by("ReplicaSet", app) | {"namespace": f"team-{index % workloads % TEAMS}"}
    return pod(f"{prefix}-{index}", {"app": app, "pod-template-hash": prefix}, meta=meta, **spec)


def a_policy():
    teams = [f"team-{team}" for team in range(TEAMS)]
    queues = [{"name": "all"}] + [
        {"name": team, "parent": "all", "namespaces": [team], "guarantee": {"cpu": 400 + 200 * index}}
        for index, team in enumerate(teams)
    ]
    document = read_policy("default")
    for profile in document["profiles"]:
        profile["plugins"]["multiPoint"]["enabled"].append({"name": "Queues"})
        profile.setdefault("pluginConfig", []).append({"name": "Queues", "args": {"queues": queues}})
    return document


def populate(nodes, pending, workloads, decisions):
    """Beside the pending pods, each node runs six."""
    stage = Stage(
        *map(a_node, range(nodes)),
        *(service(f"app-{app}", {"app": f"app-{app}"}, namespace=f"team-{app % TEAMS}") for app in range(SERVICES)),
        *(
            a_pod("old", i, workloads, on=f"node-{i * 7 % nodes}", requests={"cpu": "1"}, status=RUNNING)
            for i in range(6 * nodes)
        ),
        policy=a_policy(),
    )
    stage.wait(1)
    stage.put(*(a_pod("new", index, workloads) for index in range(pending // 2)))
    stage.put(*(a_pod("stuck", i, workloads, requests={"cpu": str(40 + i % POD_SIZES)}) for i in range(pending)))
    stage.put(*gang("train", 64, meta={"namespace": "team-1"}))
    stage.wait(2)
    _fill_history(decisions, nodes)
    _fill_buckets()
    return stage


def _fill_buckets():
    """A week in which something happened all the time, and in each queue every five minutes."""
    now, week = timezone.now() - timedelta(hours=1), timedelta(days=7)
    every = timedelta(seconds=BUCKET_SECONDS)
    Bucket.objects.bulk_create(Bucket(now - age * every, bound=3, written=1) for age in range(week // every))
    every = timedelta(minutes=5)
    QueueBucket.objects.bulk_create(
        QueueBucket(queue=f"team-{team}", start=now - age * every, bound=3, waited_seconds=9, victims=1)
        for age in range(week // every)
        for team in range(TEAMS)
    )


def _fill_history(wanted, nodes):
    """Each round of copies is of other pods, an hour earlier; ten rounds share a revision."""
    first, made = DecisionRecord.objects.last().id, DecisionRecord.objects.count()
    columns = [field.column for field in DecisionRecord._meta.fields]
    with connection.cursor() as cursor:
        for age, stored in enumerate(range(made, wanted, made), 1):
            changed = {
                "id": f"id - {age * 3600 * 10**6}",
                "name": f"name || '-{age}'",
                "pod_uid": f"pod_uid || '-{age}'",
                "node": f"CASE node WHEN '' THEN '' ELSE 'node-' || ((id + {age}) % {nodes}) END",
                "revision": str(2 + age // 10),
            }
            copy = ", ".join(changed.get(column, column) for column in columns)
            table = DecisionRecord._meta.db_table
            cursor.execute(
                f"INSERT INTO {table} ({', '.join(columns)}) "
                f"SELECT {copy} FROM {table} WHERE id >= {first} LIMIT {min(made, wanted - stored)}"
            )


def paths(what_if):
    long_ago = f"{DecisionRecord.objects.last().at:%FT%T}"
    with_twins = [
        "/",
        "/workloads/",
        "/workloads/?q=pp-1&sort=name",
        "/workloads/team-1/replicaset/app-1/",
        "/workloads/team-1/gang/train/",
        "/queues/",
        "/queues/team-1/",
        "/queues/all/?period=week",
        "/pods/",
        "/pods/?state=all",
        "/pods/?state=all&q=uck-12",
        "/pods/?selector=app+in+(app-1,app-2)",
        "/pods/?cause=Insufficient+cpu",
        "/pods/team-1/stuck-1/?node=node-7",
        "/pods/team-1/new-1/?node=node-7",
        "/nodes/",
        "/nodes/node-7/",
        "/capacity/",
        "/services/",
        "/services/team-1/app-1/",
        "/decisions/",
        "/status-updates/",
        f"/what-if/{what_if}/",
    ]
    return [
        *with_twins,
        "/?period=week",
        "/pods/?sort=-age&page=3",
        "/pods/?state=all&q=no-such-pod",
        "/nodes/?color=cpu&sort=-memory&group=pool",
        f"/nodes/?group={HOSTNAME}",
        f"/decisions/?since={long_ago}&before={long_ago[:-2]}59",
        "/decisions/?pod=team-1/stuck-1&outcome=unschedulable",
        "/decisions/?node=node-7&outcome=unschedulable",
        "/decisions/?outcome=bound&revision=2",
        "/decisions/?outcome=error&revision=2",
        "/what-if/",
        "/tokens/",
        "/admin/",
        *(f"/api/v1{path}" for path in with_twins),
        "/api/v1/workloads/?limit=500",
        "/api/v1/pods/?limit=500",
        "/api/v1/decisions/?limit=500",
        "/api/v1/pod-groups/",
        "/api/v1/deleted-pods/?q=no-such-pod",
        "/api/v1/pods/team-1/stuck-1/fixes/",
        "/api/v1/backlog/",
        "/api/v1/openapi.json",
    ]


def untimed_routes(timed):
    """Other than those that only take a POST, and those that belong to the admin."""
    reached = {resolve(path.partition("?")[0]).route for path in timed}
    exempt = ("admin/", "previews/", "login/", "logout/", "tokens/")
    return [route for route in set(routes()) - reached - {"api/v1/what-if/"} if not route.startswith(exempt)]


def answer_questions(stage, clients):
    """Opens each page once, and answers what it asks. Questions that are asked later reach no worker."""
    broker, snapshot = Broker(), live.Snapshot(stage.scheduler.snapshot(), stage.scheduler.policy, 1)
    app.send_task = broker.send
    with mock.patch.object(live, "snapshot", return_value=snapshot):
        asked = clients[-1].post("/api/v1/what-if/", {"drain": ["node-7"]}, content_type="application/json")
        timed = paths(asked.json()["id"])
        if missing := untimed_routes(timed):
            sys.exit(f"No path reaches {', '.join(missing)}")
        for client, path in product(clients, timed):
            client.get(path)
            answered = set(Question.objects.exclude(answer="").values_list("pk", flat=True))
            broker.sent = [task for task in broker.sent if task[1][0] not in answered]
            broker.deliver()
    stage.settle()
    for question in Question.objects.exclude(error=""):
        print(f"{question} has no answer, so its page is timed without one: {question.error}")
    return timed


def time_page(url, cookie):
    started = time.perf_counter()
    response = urllib3.request("GET", url, headers={"Cookie": cookie}, redirect=False, timeout=60)
    if response.status != 200:
        sys.exit(f"{url} answered {response.status}")
    return (time.perf_counter() - started) * 1000, len(response.data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"nodes": 5000, "pending": 10_000, "workloads": 5000, "decisions": 1_000_000, "requests": 20}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", default="", help="time only the paths that hold this text")
    size = parser.parse_args()
    call_command("migrate", verbosity=0)
    settings.ALLOWED_HOSTS.append("testserver")
    clients = [client_of("everything"), client_of("limited", namespaces=["team-1", "team-2"])]
    timed = answer_questions(populate(size.nodes, size.pending, size.workloads, size.decisions), clients)
    gc.collect()
    gc.freeze()  # As a web process does. It holds no engine either, and must not be charged for sweeping one.
    cookies = [client.cookies.output(attrs=[], header="", sep=";").strip() for client in clients]
    stored = f"{WorkloadRecord.objects.count():,} workloads, {DecisionRecord.objects.count():,} decisions"
    print(f"{size.nodes:,} nodes, {PodRecord.objects.pending().count():,} pending pods, {stored}")
    print(f"{'whole cluster':^29} {'limited':^29}\n" + f"{'median':>9} {'p95':>9} {'size':>9} " * 2)
    site, slowest = Site(), 0
    site.start()
    for path in (path for path in timed if size.only in path):
        for cookie in cookies:
            times, lengths = zip(*(time_page(site.url + path, cookie) for _ in range(size.requests)), strict=True)
            p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
            slowest = max(slowest, p95)
            print(f"{statistics.median(times):6.0f} ms {p95:6.0f} ms {lengths[0] / 1000:6.0f} kB", end=" ")
        print(f" {path}", flush=True)
    site.stop()
    print(f"The slowest p95 is {slowest:.0f} ms, and the limit is {LIMIT_MS} ms.")
    sys.exit(slowest >= LIMIT_MS)


if __name__ == "__main__":
    main()
