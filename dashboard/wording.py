"""States, reasons, counts and spans of time in plain words."""

from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import Outcome, PodState

# A pod state and an outcome that are spelled alike mean the same.
STATES: dict[str, tuple[str, str]] = {
    PodState.UNSCHEDULABLE: ("No node fits", "bad"),
    PodState.ERROR: ("Error", "bad"),
    PodState.QUEUED: ("Queued", "info"),
    PodState.GATED: ("Gated", "idle"),
    PodState.WAITING_FOR_VOLUMES: ("Waiting for a volume", "warn"),
    PodState.WAITING_FOR_VICTIMS: ("Waiting for victims", "warn"),
    PodState.OTHER_SCHEDULER: ("Other scheduler", "idle"),
    PodState.WOULD_FIT: ("Would fit", "odd"),
    PodState.BINDING: ("Binding", "info"),
    PodState.NOT_STARTED: ("Placed, not started", "warn"),
    PodState.RUNNING: ("Running", "good"),
    PodState.TERMINATING: ("Terminating", "idle"),
    PodState.FINISHED: ("Finished", "idle"),
    Outcome.BOUND: ("Placed", "good"),
    Outcome.PREEMPTING: ("Preempting", "warn"),
    Outcome.RECONSTRUCTED: ("Reconstructed", "info"),
    NodeState.READY: ("Ready", "good"),
    NodeState.CORDONED: ("Cordoned", "warn"),
    NodeState.NOT_READY: ("NotReady", "bad"),
    NodeState.UNINITIALIZED: ("Uninitialized", "info"),
    NodeState.OUT_OF_SYNC: ("OutOfSync", "odd"),
    NodeState.GONE: ("Gone", "idle"),
}

# kube-scheduler's wording, which status and the API keep because programs read it.
PLAIN_REASONS = {
    "node(s) had untolerated taint(s)": "Taint not tolerated",
    "node(s) were unschedulable": "Node is cordoned",
    "node(s) didn't match Pod's node affinity/selector": "Node selector or affinity not matched",
    "node(s) didn't have free ports for the requested pod ports": "Host port in use",
    "node(s) didn't match pod topology spread constraints": "Spread constraint not met",
    "node(s) didn't match pod affinity rules": "Pod affinity not met",
    "node(s) didn't match pod anti-affinity rules": "Pod anti-affinity not met",
    "node(s) didn't satisfy existing pods anti-affinity rules": "Another pod's anti-affinity forbids it",
    "node(s) didn't satisfy plugin(s) [NodeAffinity]": "Not its node",
    "node(s) didn't match PersistentVolume's node affinity": "Volume out of reach",
    "node(s) had no available volume zone": "Volume in another zone",
    "node(s) didn't find available persistent volumes to bind": "No volume to bind",
}


def label(state: str) -> str:
    return STATES.get(state, (state, ""))[0]


def tone(state: str) -> str:
    """The CSS class that colours it."""
    return STATES.get(state, (state, "idle"))[1]


def plain(reason: str) -> str:
    return PLAIN_REASONS.get(reason) or reason.replace("node(s) were", "Node is").replace("node(s)", "Node")


def sentence(text: str) -> str:
    """Text from the cluster may or may not bring its own full stop."""
    return f"{text.rstrip('.')}."


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else span(seconds)


def span(seconds: float) -> str:
    minutes, second = divmod(max(int(seconds), 0), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days} d {hour} h" if hour else f"{days} d"
    if hours:
        return f"{hours} h {minute} min" if minute else f"{hours} h"
    return f"{minutes} min" if minutes else f"{second} s"
