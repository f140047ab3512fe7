"""Short ways to write what the engine reports."""

from scheduler_core.cluster.health import Health, NodeState
from scheduler_core.engine.reporting.evidence import Evidence, StoredRejection
from scheduler_core.engine.reporting.reports import Decision, NodeReport, Outcome, PodReport, PodState, Report
from scheduler_core.objects.node import ZONE
from tests.builders import decode, node, pod

NOON = 1_800_000_000.0
ROSTER = ("a", "b", "")
EVIDENCE = Evidence(nodes=2, feasible=1, refusals=[StoredRejection("NodeResourcesFit", "Insufficient cpu", 1, b"\x40")])


def report(at=NOON, **parts):
    return Report(at=at, **parts)


def a_pod(name, **options):
    return decode(pod(name, meta={"uid": f"uid-{name}"} | options.pop("meta", {}), **options))


def decision(name, outcome=Outcome.BOUND, **fields):
    defaults = {"at": NOON, "seconds": 0.001, "profile": "berth", "revision": 1, "roster": ROSTER, "evidence": EVIDENCE}
    return Decision(pod=a_pod(name), outcome=outcome, **defaults | fields)


def placed(name, on="a", services=(), ready=True, state=PodState.RUNNING):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    return PodReport(a_pod(name, on=on, status=status), state, on, services)


def waiting(name, cause="Insufficient cpu", message=""):
    return PodReport(a_pod(name), PodState.UNSCHEDULABLE, "", (), cause, message)


def seen(name, zone=None, state=NodeState.READY, since=NOON, requested=None):
    manifest = None if state is NodeState.GONE else decode(node(name, {ZONE: zone} if zone else None))
    return NodeReport(name, manifest, Health(state, "", since), requested or {}, None, False)
