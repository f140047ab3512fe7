"""A forecast in few words and rows, for the terminal and the page alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from scheduler_core.advice.preview import Difference
from scheduler_core.advice.spread import ByZone
from scheduler_core.advice.what_if.forecast import Forecast, Origin, PodOutcome, Problem, RoomForMore, Trouble, Upgrade
from scheduler_core.advice.words import counted, some

ORIGINS = {
    Origin.PENDING: "Was pending",
    Origin.NEW: "New",
    Origin.DISPLACED: "Displaced",
    Origin.PREEMPTED: "Preempted",
}
_STOPPING = {Trouble.BLOCKED, Trouble.NOT_CREATED, Trouble.STALLED, Trouble.PENDING}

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


def verdict(forecast: Forecast, asks_only_room: bool) -> str:
    """One line: the change goes through, or what stops it."""
    clauses = {trouble: _clause(trouble, forecast) for trouble in forecast.adds if trouble is not Trouble.INCOMPLETE}
    if forecast.room and asks_only_room:
        line = _room(forecast.room)
    elif clauses.keys() & _STOPPING:
        line = f"{_what_stops(forecast.upgrade)}: {'; '.join(clauses.values())}."
    elif clauses:
        line = f"{_what_goes_through(forecast)}, but {'; '.join(clauses.values())}."
    else:
        line = f"{_what_goes_through(forecast)}."
    if kinds := [gap.kind for gap in forecast.incomplete]:
        line = line if clauses.keys() & _STOPPING else f"{line[:-1]}, as far as the input shows."
        return f"{line} The input may lack {some(kinds)}."
    return line


def _what_stops(upgrade: Upgrade | None) -> str:
    if upgrade is None:
        return "The change does not go through"
    if not upgrade.stalls_on:
        return f"The upgrade replaces {counted(upgrade.nodes, 'node')}, but does not end well"
    replaced = f"{len(upgrade.replaced):,} of {counted(upgrade.nodes, 'node')}"
    return f"The upgrade stalls on {upgrade.stalls_on}, with {replaced} replaced"


def _what_goes_through(forecast: Forecast) -> str:
    if forecast.upgrade:
        return f"The upgrade of {counted(forecast.upgrade.nodes, 'node')} goes through"
    if forecast.moves is None:
        return "The change goes through"
    return f"Rebalancing takes {counted(len(forecast.moves), 'move')}" if forecast.moves else "No move would help"


def _surge(upgrade: Upgrade) -> Iterator[str]:
    if upgrade.least_surge is None:
        yield "No surge would get it through."
    elif upgrade.stalls_on or upgrade.surge:
        yield f"The least surge with which no drain stalls is {upgrade.least_surge:,}."
    if upgrade.pods_waiting:
        pods = counted(upgrade.pods_waiting, "evicted pod")
        yield f"With a surge of {upgrade.surge:,}, {pods} would be down until a new node is ready."


def _clause(trouble: Trouble, forecast: Forecast) -> str:
    def named(problems: list[Problem]) -> str:
        return some([problem.title for problem in problems if not problem.existing], shown=2)

    match trouble:
        case Trouble.BLOCKED:
            return f"{counted(len(forecast.blocked), 'pod')} would never be evicted or replaced"
        case Trouble.NOT_CREATED:
            whole = all(not problem.pods for problem in forecast.not_created if not problem.existing)
            return f"the API server would refuse {'' if whole else 'pods of '}{named(forecast.not_created)}"
        case Trouble.STALLED:
            return f"the rollout of {named(forecast.stalled)} would stall"
        case Trouble.PENDING:
            return f"{counted(len(forecast.stranded), 'pod')} would stay pending"
        case Trouble.LOST:
            return f"{counted(len(forecast.lost), 'pod')} would be lost"
        case Trouble.PREEMPTED:
            return f"{counted(len(forecast.preempted), 'pod')} would be preempted"
    return f"Berth cannot foretell {named(forecast.skipped)}"


def headline(forecast: Forecast) -> list[str]:
    """Sentences, of which the first is the answer."""
    stranded, backlog = len(forecast.stranded), len(forecast.backlog)
    relieved = sum(pod.origin is Origin.PENDING for pod in forecast.placed)
    needing = len(forecast.placed) - relieved + stranded
    sentences = [forecast.verdict] if forecast.verdict else []
    if forecast.upgrade:
        sentences += _surge(forecast.upgrade)
    if stranded:
        sentences.append(f"{stranded:,} of {counted(needing, 'pod')} that would need a node would find none.")
    elif needing:
        sentences.append(
            f"{counted(needing, 'pod')} would need a node, and {'all' if needing > 1 else 'it'} would find one."
        )
    if relieved:
        sentences.append(f"{relieved:,} of {counted(relieved + backlog, 'pending pod')} would be placed.")
    if forecast.room and not forecast.verdict.startswith(_room(forecast.room)[:-1]):
        sentences.append(_room(forecast.room))
    elif not (forecast.room or needing or relieved):
        sentences.append("No pod would be placed.")
    if backlog and not relieved:
        sentences.append(f"{counted(backlog, 'pod')} would still be pending, as now.")
    return sentences


def problem_lists(forecast: Forecast) -> list[tuple[str, list[Problem]]]:
    """Each under its heading, with what the change adds before what was there."""
    lists = {
        "Blocked": forecast.blocked,
        "Not created": forecast.not_created,
        "Stalled": forecast.stalled,
        "Skipped": forecast.skipped,
    }
    return [(title, sorted(problems, key=lambda one: one.existing)) for title, problems in lists.items() if problems]


def tone(forecast: Forecast) -> str:
    """The class that colours the verdict on its page."""
    if forecast.stranded or forecast.lost or _STOPPING & set(forecast.adds):
        return "bad"
    return "warn" if forecast.adds or forecast.preempted or (forecast.room and not forecast.room.more) else "good"


def _room(room: RoomForMore) -> str:
    if not room.more:
        return f"No more of {room.of} would fit."
    number = f"At least {room.more:,}" if room.at_least else f"{room.more:,}"
    return f"{number} more of {room.of} would fit, on {counted(room.nodes, 'node')}."


def by_zone(pods: ByZone) -> str:
    return ", ".join(f"{zone or 'no zone'}: {number:,}" for zone, number in pods.items()) or "none"
