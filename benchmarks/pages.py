"""How long each page takes over HTTP on a large cluster: `uv run python -m benchmarks.pages`.

The real engine judges the pods and the real writer stores them, in a temporary SQLite database. The history is then
filled with copies of those decisions, evidence and all. It exits 1 if any page is over the limit.
"""

import argparse
import gc
import os
import statistics
import sys
import time
from datetime import timedelta

import django
import msgspec
import urllib3

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.utils import timezone  # noqa: E402

from scheduler_core.advice.capacity.assessing import assess_capacity  # noqa: E402
from scheduler_core.models import Bucket, DecisionRecord, Question, QueueBucket, WorkloadRecord  # noqa: E402
from scheduler_core.models.buckets import BUCKET_SECONDS  # noqa: E402
from scheduler_core.objects.node import HOSTNAME, ZONE  # noqa: E402
from scheduler_core.policy.loading import read_policy  # noqa: E402
from tests.accounts import client_of  # noqa: E402
from tests.browser.site import Site  # noqa: E402
from tests.builders import node, owned_by, pod, service  # noqa: E402
from tests.gang_builders import gang  # noqa: E402
from tests.stage import Stage  # noqa: E402

LIMIT_MS = 300
APPS = 200
TEAMS = 20
QUEUES = [
    {"name": "all"},
    *(
        {
            "name": f"team-{team}",
            "parent": "all",
            "namespaces": [f"team-{team}"],
            "guarantee": {"cpu": 400 + 200 * team},
        }
        for team in range(TEAMS)
    ),
]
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
    app = f"app-{index % APPS}"
    owner = f"{app}-{index % workloads // APPS}"
    meta = owned_by("ReplicaSet", owner) | {"namespace": f"team-{index % APPS % TEAMS}"}
    return pod(f"{prefix}-{index}", {"app": app, "pod-template-hash": prefix}, meta=meta, **spec)


def populate(nodes, pending, workloads, decisions):
    """Beside the pending pods, each node runs six."""
    stage = Stage(
        *map(a_node, range(nodes)),
        *(service(f"app-{app}", {"app": f"app-{app}"}, namespace=f"team-{app % TEAMS}") for app in range(APPS)),
        *(
            a_pod("old", i, workloads, on=f"node-{i * 7 % nodes}", requests={"cpu": "1"}, status=RUNNING)
            for i in range(6 * nodes)
        ),
        policy=with_queues(),
    )
    stage.wait(1)
    stage.put(*(a_pod("new", index, workloads) for index in range(pending // 2)))
    stage.put(*(a_pod("stuck", index, workloads, requests={"cpu": str(40 + index % APPS)}) for index in range(pending)))
    stage.put(*gang("train", 64, meta={"namespace": "team-1"}))
    stage.wait(2)
    _fill_history(decisions, nodes)
    _fill_buckets()
    _assess_capacity(stage)
    return stage


def with_queues():
    document = read_policy("default")
    for profile in document["profiles"]:
        profile["plugins"]["multiPoint"]["enabled"].append({"name": "Queues"})
        profile.setdefault("pluginConfig", []).append({"name": "Queues", "args": {"queues": QUEUES}})
    return document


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


def _assess_capacity(stage):
    answer = msgspec.json.encode(assess_capacity(stage.scheduler.cluster, stage.scheduler.policy, ())).decode()
    Question.objects.create(kind=Question.Kind.CAPACITY, state="done", answer=answer, answered_at=timezone.now())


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


def paths():
    long_ago = f"{DecisionRecord.objects.last().at:%FT%T}"
    return [
        "/",
        "/?period=week",
        "/workloads/",
        "/workloads/team-1/replicaset/app-1-0/",
        "/workloads/team-1/gang/train/",
        "/queues/",
        "/queues/team-1/",
        "/queues/all/?period=week",
        "/capacity/",
        "/what-if/",
        "/pods/",
        "/pods/?sort=-age&page=3",
        "/pods/?state=all",
        "/pods/?state=all&q=uck-12",
        "/pods/?selector=app+in+(app-1,app-2)",
        "/pods/team-1/stuck-1/?node=node-7",
        "/pods/team-1/new-1/?node=node-7",
        "/nodes/",
        "/nodes/?color=cpu&sort=-memory&group=pool",
        f"/nodes/?group={HOSTNAME}",
        "/nodes/node-7/",
        "/services/",
        "/services/team-1/app-1/",
        "/decisions/",
        f"/decisions/?since={long_ago}&before={long_ago[:-2]}59",
        "/decisions/?pod=team-1/stuck-1&outcome=unschedulable",
        "/decisions/?node=node-7&outcome=unschedulable",
        "/decisions/?outcome=bound&revision=2",
        "/decisions/?outcome=error&revision=2",
        "/status-updates/",
        "/api/v1/workloads/?limit=500",
        "/api/v1/queues/all/",
        "/api/v1/pods/?limit=500",
        "/api/v1/pods/team-1/stuck-1/",
        "/api/v1/decisions/?limit=500",
    ]


def time_page(url, cookie):
    started = time.perf_counter()
    response = urllib3.request("GET", url, headers={"Cookie": cookie}, redirect=False, timeout=60)
    if response.status != 200:
        sys.exit(f"{url} answered {response.status}")
    return (time.perf_counter() - started) * 1000, len(response.data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "nodes": 5000,
        "pending": 10_000,
        "workloads": 5000,
        "decisions": 1_000_000,
        "requests": 40,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    call_command("migrate", verbosity=0)
    populate(size.nodes, size.pending, size.workloads, size.decisions)
    gc.collect()  # A web process does not hold the engine, and must not be charged for sweeping it.
    cookie = client_of("benchmark").cookies.output(attrs=[], header="", sep=";").strip()
    print(
        f"{size.nodes:,} nodes, {size.pending:,} pending pods, {WorkloadRecord.objects.count():,} workloads, ", end=""
    )
    print(f"{DecisionRecord.objects.count():,} decisions")
    print(f"{'median':>9} {'p95':>9} {'mean CPU':>9} {'size':>9}")
    site, slowest = Site(), 0
    site.start()
    for path in paths():
        cpu_before = time.process_time()
        times, lengths = zip(*(time_page(site.url + path, cookie) for _ in range(size.requests)), strict=True)
        cpu = (time.process_time() - cpu_before) * 1000 / size.requests
        p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
        slowest = max(slowest, p95)
        print(f"{statistics.median(times):6.0f} ms {p95:6.0f} ms {cpu:6.0f} ms {lengths[0] / 1000:6.0f} kB  {path}")
    site.stop()
    sys.exit(slowest >= LIMIT_MS)


if __name__ == "__main__":
    main()
