"""A whole worker in the sandbox, on the largest cluster there may be: `uv run python -m benchmarks.largest`.

The objects are as wordy as kubectl's. The pending pods come once the worker has stored the rest, and a cycle's time is
the mean of their stored decisions.
"""

import multiprocessing
import os
import resource
import tempfile
from concurrent.futures import ThreadPoolExecutor

import django
import msgspec
from django.db.models import Avg

from benchmarks.explain import node, pod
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
    meta = {"name": f"{app}-5d9", "namespace": "shop", "uid": app}
    return {"kind": "ReplicaSet", "metadata": meta, "spec": {"selector": {"matchLabels": {"app": app}}}}


def cluster(nodes, running):
    yield from map(node, range(nodes))
    yield from (replica_set(f"new-{n}") for n in range(APPLICATIONS))
    yield from (replica_set(f"old-{n}") for n in range(running // REPLICAS))
    for index in range(running):
        yield pod(f"old-{index // REPLICAS}", index, "100m", nodeName=f"node-{index % nodes:05}")


def burst(runtime, running):
    from scheduler_core.models import DecisionRecord, NodeRecord, PodRecord

    pods = [received(pod(f"new-{n % APPLICATIONS}", n, "100m", schedulerName="berth")) for n in range(PENDING)]
    try:
        wait_for(lambda: NodeRecord.objects.exists() and PodRecord.objects.count() == running, seconds=600, every=2)
        runtime.loop.call(lambda: [runtime.loop.source.world.put(each) for each in pods])
        wait_for(lambda: DecisionRecord.objects.count() >= PENDING, seconds=600, every=2)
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
    from scheduler_core.worker.options import Options
    from scheduler_core.worker.process import run_worker
    from scheduler_core.worker.runtime import Runtime

    options, revision = Options(source=Worker.Source.DUMP), import_policy(None)
    source = SandboxSource(map(received, cluster(nodes, running)))
    runtime = Runtime("sandbox", source, checked_policy(revision, options), revision.pk, options)
    with ThreadPoolExecutor(1) as thread:
        seconds = thread.submit(burst, runtime, running)
        run_worker(runtime)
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
