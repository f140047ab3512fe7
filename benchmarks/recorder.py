"""What it costs to record a bind: its decision, its pod's row and its node's row, on SQLite.

uv run python -m benchmarks.recorder [--nodes 5000] [--pods 5000]
"""

import argparse
import os
import tempfile
import time
import uuid

import django
import numpy as np

from berth.processes.startup import ensure_data_folder, migrate
from scheduler_core.cluster.health import Health, NodeState
from scheduler_core.engine.reporting.evidence import KEPT_SCORES, Evidence, Ranking
from scheduler_core.engine.reporting.reports import Decision, NodeReport, Outcome, PodReport, PodState, Report
from scheduler_core.objects.node import ZONE
from tests.builders import decode, node, pod

PODS_A_REPORT, REPORTS_A_FLUSH = 250, 2  # As at 1,000 binds a second.
WEIGHTS = {"TaintToleration": 3, "NodeResourcesFit": 1, "NodeResourcesBalancedAllocation": 1, "ImageLocality": 1}


def ranking(random, nodes):
    """The best nodes lie anywhere in the cluster, and their scores differ little."""
    scores = np.repeat(random.integers(95, 100, (len(WEIGHTS), KEPT_SCORES)), 2, axis=0)
    return Ranking(WEIGHTS, np.vstack([random.integers(0, nodes, KEPT_SCORES), scores]).astype("<i4").tobytes())


def workload(node_count, pod_count):
    random, now = np.random.default_rng(0), time.time()
    health = Health(NodeState.READY, "", now)
    nodes = [decode(node(f"node-{n}", {ZONE: f"zone-{n % 3}"})) for n in range(node_count)]
    roster = tuple(each.name for each in nodes)
    yield Report(at=now, fresh_start=True, nodes=[NodeReport(n.name, n, health, {}, None, False) for n in nodes])
    for first in range(0, pod_count, PODS_A_REPORT):
        report = Report(at=now)
        for _ in range(first, min(first + PODS_A_REPORT, pod_count)):
            uid, chosen = str(uuid.uuid4()), nodes[random.integers(node_count)]
            meta = {"uid": uid, "creationTimestamp": "2026-01-01T00:00:00Z"}
            bound = decode(pod(f"web-{uid[:8]}", {"app": "web"}, on=chosen.name, meta=meta))
            evidence = Evidence(node_count, node_count, ranking=ranking(random, node_count))
            fixed = {"at": time.time(), "seconds": 0.0002, "profile": "berth", "revision": 1, "roster": roster}
            report.decisions.append(
                Decision(pod=bound, outcome=Outcome.BOUND, node=chosen.name, evidence=evidence, **fixed)
            )
            report.pods.append(PodReport(bound, PodState.NOT_STARTED, chosen.name, ()))
            report.nodes.append(NodeReport(chosen.name, chosen, health, dict(bound.requests), None, False))
        yield report


def measure(node_count, pod_count):
    from scheduler_core.worker.garbage import tune_garbage_collector
    from scheduler_core.worker.recorder import Recorder

    recorder, (start, *reports) = Recorder(), workload(node_count, pod_count)
    recorder.collect(start, leading=True)
    recorder.flush()
    tune_garbage_collector()
    encoding = storing = 0.0
    for first in range(0, len(reports), REPORTS_A_FLUSH):
        began = time.process_time()
        for report in reports[first : first + REPORTS_A_FLUSH]:
            recorder.collect(report, leading=True)
        collected = time.process_time()
        recorder.flush()
        encoding, storing = encoding + collected - began, storing + time.process_time() - collected
    for name, seconds in (("encoding", encoding), ("storing", storing), ("in all", encoding + storing)):
        print(f"{name:<9}{seconds / pod_count * 1000:.3f} ms of CPU a pod")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(BERTH_DATA_DIR=folder, DATABASE_URL="", DJANGO_SETTINGS_MODULE="dashboard.settings")
        ensure_data_folder()
        django.setup()
        migrate()
        measure(arguments.nodes, arguments.pods)


if __name__ == "__main__":
    main()
