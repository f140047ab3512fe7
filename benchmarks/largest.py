"""A whole worker in the sandbox, on the largest cluster there may be: `uv run python -m benchmarks.largest`.

The objects are as wordy as kubectl's, and each running pod has a UID and times of its own. Every 30 belong to a
Deployment with a Service, a ReplicaSet and two earlier ones. The pending pods come once the worker has stored the rest,
and a cycle's time is the mean of their stored decisions.
"""

import multiprocessing
import os
import resource
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import django
import msgspec
from django.db.models import Avg

from benchmarks.explain import node, pod
from benchmarks.forecasts import meta, owned, workload
from berth.processes.startup import ensure_data_folder, migrate
from scheduler_core.objects.kinds import KINDS
from scheduler_core.sources.sandbox.source import SandboxSource
from tests.support.processes import wait_for

CLUSTERS = ((500, 0), (5000, 0), (5000, 150_000))
PENDING, APPLICATIONS, REPLICAS = 5000, 50, 30


def received(manifest):
    """Through JSON, so that objects share no more than a watch's would."""
    return msgspec.json.decode(msgspec.json.encode(manifest), type=KINDS.find(manifest["apiVersion"], manifest["kind"]))


def replica_set(app):
    """It makes the default constraints spread its pods, so that each cycle counts pods by selector."""
    metadata, selector = {"name": f"{app}-5d9", "namespace": "shop", "uid": app}, {"matchLabels": {"app": app}}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": {"selector": selector}}


def running_pod(app, index, node_name):
    manifest = owned(pod(app, index, "100m", nodeName=node_name), "ReplicaSet", f"{app}-5d9")
    stamp = f"{datetime.fromtimestamp(1_700_000_000 + index, UTC):%FT%TZ}"
    manifest["metadata"] |= {
        "uid": str(uuid.uuid4()),
        "resourceVersion": str(10**8 + index),
        "creationTimestamp": stamp,
    }
    manifest["status"]["startTime"] = stamp
    for condition in manifest["status"]["conditions"]:
        condition["lastTransitionTime"] = stamp
    return manifest


def workloads(app):
    model = pod(app, 0, "100m")
    yield workload("Deployment", app, app, model, replicas=REPLICAS)
    for template_hash, replicas in (("3b7", 0), ("4c8", 0), ("5d9", REPLICAS)):
        yield owned(workload("ReplicaSet", f"{app}-{template_hash}", app, model, replicas=replicas), "Deployment", app)
    yield {"apiVersion": "v1", "kind": "Service", "metadata": meta("Service", app), "spec": {"selector": {"app": app}}}


def cluster(nodes, running):
    yield from map(node, range(nodes))
    yield from (replica_set(f"new-{n}") for n in range(APPLICATIONS))
    for number in range(running // REPLICAS):
        yield from workloads(f"old-{number}")
    for index in range(running):
        yield running_pod(f"old-{index // REPLICAS}", index, f"node-{index % nodes:05}")


def burst(runtime, running):
    from scheduler_core.models import DecisionRecord, NodeRecord, PodRecord

    def wait(condition):
        wait_for(lambda: runtime.finished.done() or condition(), seconds=600, every=2)

    pods = [received(pod(f"new-{n % APPLICATIONS}", n, "100m", schedulerName="berth")) for n in range(PENDING)]
    try:
        wait(lambda: NodeRecord.objects.exists() and PodRecord.objects.count() == running)
        runtime.loop.call(lambda: [runtime.loop.source.world.put(each) for each in pods])
        wait(lambda: DecisionRecord.objects.count() >= PENDING)
        assert "PodTopologySpread" in DecisionRecord.objects.first().evidence.ranking.weights
        return DecisionRecord.objects.aggregate(mean=Avg("seconds"))["mean"]
    finally:
        runtime.finish()


def measure(folder, nodes, running):
    os.environ.update(BERTH_DATA_DIR=folder, DATABASE_URL="", REDIS_URL="", DJANGO_SETTINGS_MODULE="dashboard.settings")
    ensure_data_folder()
    django.setup()
    migrate()

    from scheduler_core.models import Worker
    from scheduler_core.models.policy_files import import_policy
    from scheduler_core.worker.controls_poller import checked_policy
    from scheduler_core.worker.loop_thread import LoopThread
    from scheduler_core.worker.options import Options
    from scheduler_core.worker.process import run_worker
    from scheduler_core.worker.runtime import Runtime

    options, revision = Options(source=Worker.Source.DUMP), import_policy(None)
    source = SandboxSource(map(received, cluster(nodes, running)))
    runtime = Runtime("sandbox", LoopThread(source, checked_policy(revision, options), revision.pk), options)
    seconds = ThreadPoolExecutor(1).submit(burst, runtime, running)
    run_worker(runtime, supervised=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{nodes:5} nodes {running:7} running pods: {seconds.result() * 1e6:4.0f} µs a cycle, {peak} MiB at most")


if __name__ == "__main__":
    for size in CLUSTERS:
        with tempfile.TemporaryDirectory() as folder:
            worker = multiprocessing.get_context("spawn").Process(target=measure, args=(folder, *size))
            worker.start()
            worker.join()
        if worker.exitcode:
            raise SystemExit(f"The worker ended with {worker.exitcode}")
