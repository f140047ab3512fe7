"""A forecast in few words and rows, for the terminal and the page alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from scheduler_core.advice.preview import Difference
from scheduler_core.advice.spread import ByZone
from scheduler_core.advice.what_if.forecast import Forecast, Origin, PodOutcome, Room
from scheduler_core.advice.words import counted, some

ORIGINS = {
    Origin.PENDING: "Was pending",
    Origin.NEW: "New",
    Origin.DISPLACED: "Displaced",
    Origin.PREEMPTED: "Preempted",
}


T = TypeVar("T", PodOutcome, Difference)


@dataclass
class Group(Generic[T]):
    """Pods of one workload that fare alike."""

    title: str
    pods: int
    first: T
    nodes: str
    origin: str


def grouped(pods: Iterable[T]) -> list[Group[T]]:
    """The largest first."""
    groups = defaultdict(list)
    for pod in pods:
        title = pod.workload or f"Pod {pod.namespace}/{pod.name}"
        groups[title, ORIGINS[pod.origin] if isinstance(pod, PodOutcome) else "", pod.cause].append(pod)
    rows = [Group(title, len(alike), alike[0], _nodes(alike), origin) for (title, origin, _), alike in groups.items()]
    return sorted(rows, key=lambda group: -group.pods)


def _nodes(pods: list[T]) -> str:
    counts = Counter(pod.node for pod in pods if pod.node).most_common()
    return some([node if number == 1 else f"{node} ({number:,})" for node, number in counts])


def headline(forecast: Forecast) -> list[str]:
    """Sentences, of which the first is the answer."""
    stranded, backlog = len(forecast.stranded), len(forecast.backlog)
    relieved = sum(fate.origin is Origin.PENDING for fate in forecast.placed)
    needing = len(forecast.placed) - relieved + stranded
    sentences = []
    if stranded:
        sentences.append(f"{stranded:,} of {counted(needing, 'pod')} that would need a node would stay pending.")
    elif needing:
        sentences.append(
            f"{counted(needing, 'pod')} would need a node, and {'all' if needing > 1 else 'it'} would find one."
        )
    if forecast.lost:
        sentences.append(f"{counted(len(forecast.lost), 'pod')} would end, with no controller to start another.")
    if forecast.preempted:
        sentences.append(f"{counted(len(forecast.preempted), 'pod')} would be preempted.")
    if relieved:
        sentences.append(f"{relieved:,} of {counted(relieved + backlog, 'pending pod')} would be placed.")
    if forecast.room:
        sentences.insert(1 if stranded else 0, _room(forecast.room))
    sentences = sentences or ["No pod would be placed or displaced."]
    if backlog and not relieved:
        sentences.append(f"{counted(backlog, 'pod')} would still be pending, as now.")
    return sentences


def _room(room: Room) -> str:
    if not room.more:
        return f"No more of {room.of} would fit."
    number = f"At least {room.more:,}" if room.at_least else f"{room.more:,}"
    return f"{number} more of {room.of} would fit, on {counted(room.nodes, 'node')}."


def by_zone(pods: ByZone) -> str:
    return ", ".join(f"{zone or 'no zone'}: {number:,}" for zone, number in pods.items()) or "none"
