"""States and spans of time in plain words."""

from scheduler_core.advice.diagnosis.workload_events import EventKind
from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import Outcome, PodState

# A pod state and an outcome that are spelled alike mean the same.
STATES: dict[str, tuple[str, str]] = {
    PodState.UNSCHEDULABLE: ("No node fits", "bad"),
    PodState.ERROR: ("Error", "bad"),
    PodState.QUEUED: ("Queued", "info"),
    PodState.GATED: ("Gated", "idle"),
    PodState.WAITING_FOR_VOLUMES: ("Waiting for a volume or device", "warn"),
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

EVENT_TONES: dict[str, str] = {
    EventKind.SCALED: "info",
    EventKind.ROLLOUT: "info",
    EventKind.HELD_UP: "bad",
    EventKind.LOST_PODS: "warn",
    EventKind.PREEMPTED: "warn",
    EventKind.READY: "good",
}


def label(state: str) -> str:
    return STATES.get(state, (state, ""))[0]


def tone(state: str) -> str:
    """The CSS class that colours it."""
    return STATES.get(state, (state, "idle"))[1]


def event_tone(kind: str) -> str:
    return EVENT_TONES.get(kind, "idle")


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
