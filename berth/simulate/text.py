"""The text form. It leads with the answer, and its length does not grow with the cluster."""

from collections.abc import Iterator, Sequence

from berth.explain.fixes import command_lines
from scheduler_core.advice.backlog import Backlog
from scheduler_core.advice.what_if.digest import by_zone, grouped, headline, problem_lists
from scheduler_core.advice.what_if.forecast import Forecast, PodOutcome
from scheduler_core.advice.words import clipped, counted, table

ROWS_SHOWN = 15


def forecast_in_text(forecast: Forecast) -> Iterator[str]:
    yield from headline(forecast)
    if forecast.room and forecast.room.message:
        yield f"The next would be refused: {clipped(forecast.room.message)}"
    for title, problems in problem_lists(forecast):
        rows = [(f"{one.title} (as now)" if one.existing else one.title, one.message) for one in problems]
        yield from _section((title, "Why"), rows)
    moves = [
        (f"{move.namespace}/{move.name}", move.from_node, move.node, move.message) for move in forecast.moves or ()
    ]
    yield from _section(("Move", "From", "To", "Why"), moves)
    if moves:
        yield "Keep to this order. Cordon the node, evict its pods one at a time as each is replaced, and uncordon it."
    yield from _pending("Left pending", forecast.stranded)
    lost = [(f"{pod.namespace}/{pod.name}", pod.from_node, pod.message) for pod in forecast.lost]
    yield from _section(("Lost for good", "Was on", "Why"), lost)
    victims = [(f"{victim.namespace}/{victim.name}", victim.node, victim.by) for victim in forecast.preempted]
    yield from _section(("Preempted", "On", "By"), victims)
    placed = [(group.title, f"{group.pods:,}", group.origin, group.nodes) for group in grouped(forecast.placed)]
    yield from _section(("Placed", "Pods", "Why", "On"), placed, numbers=(1,))
    spread = [(f"{one.namespace}/{one.name}", by_zone(one.before), by_zone(one.after)) for one in forecast.spread]
    yield from _section(("Service", "Pods by zone now", "Afterwards"), spread)
    yield from _pending("Still pending", forecast.backlog)
    for note in forecast.notes:
        yield from ("", note)
    if forecast.incomplete:
        yield from ("", "The verdict is incomplete:", *(f"  {gap.message}" for gap in forecast.incomplete))


def backlog_in_text(backlog: Backlog) -> Iterator[str]:
    if not backlog.refused:
        yield "No pod is refused by every node."
    elif not backlog.changes:
        yield f"No change to the cluster that Berth may advise places any of {counted(backlog.refused, 'refused pod')}."
    for relief in backlog.changes:
        yield f"{relief.fix.summary}: places {relief.places:,} of {backlog.refused:,}"
        yield f"  {relief.fix.gives_up}"
        yield from command_lines(relief.fix.command, indent="  ")
    yield from backlog.notes


def _pending(title: str, pods: list[PodOutcome]) -> Iterator[str]:
    rows = [(group.title, f"{group.pods:,}", group.first.message) for group in grouped(pods)]
    return _section((title, "Pods", "Why"), rows, numbers=(1,))


def _section(heads: Sequence[str], rows: Sequence[Sequence[str]], numbers: Sequence[int] = ()) -> Iterator[str]:
    if rows:
        yield ""
        yield from table([heads, *rows[:ROWS_SHOWN]], numbers)
    if len(rows) > ROWS_SHOWN:
        yield f"And {counted(len(rows) - ROWS_SHOWN, 'more row')}, which --output json lists."
