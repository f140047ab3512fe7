"""Bars and charts as SVG, whose sizes are attributes and so pass a Content-Security-Policy that forbids styles."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.queries.activity import Activity
from dashboard.queries.nodes import NodeResourceUse
from dashboard.wording import duration, label, tone
from scheduler_core.advice.capacity import report
from scheduler_core.engine.reporting.evidence import RankedNode

register = template.Library()

SERIES_COLOURS = 10
NEARLY_FULL = 0.9


class BarPart(NamedTuple):
    label: str
    amount: float
    tone: str


class ChartSeries(NamedTuple):
    label: str
    field: str  # Of an Activity.
    tone: str


CHARTS = {
    "binds": [ChartSeries("Placed", "bound", "info")],
    "latency": [ChartSeries("Mean wait", "mean_wait_seconds", "odd")],
    "writes": [
        ChartSeries("Written", "written", "info"),
        ChartSeries("Unchanged", "unchanged", "idle"),
        ChartSeries("Held back", "held_back", "warn"),
    ],
}


@register.simple_tag
def stacked_bar(parts: Iterable[BarPart], whole: float) -> SafeString:
    """It is hidden from screen readers, so its numbers must also stand beside it."""
    rectangles, start = [], 0.0
    for part in parts:
        if part.amount > 0:
            width = min(100 * part.amount / whole if whole else 100, 100 - start)
            rectangles.append((part.tone, f"{start:.2f}", f"{width:.2f}", part.label))
            start += width
    shape = '<rect class="{}" x="{}%" width="{}%" height="100%"><title>{}</title></rect>'
    return format_html('<svg class="bar" aria-hidden="true">{}</svg>', format_html_join("", shape, rectangles))


@register.simple_tag
def bar(amount: float, whole: float, shade: str = "info") -> SafeString:
    return stacked_bar([BarPart("", amount, shade)], whole)


@register.simple_tag
def state_bar(counts: dict[str, int]) -> SafeString:
    return stacked_bar(
        [BarPart(label(state), count, tone(state)) for state, count in counts.items()], sum(counts.values())
    )


@register.simple_tag
def zone_bar(ready_by_zone: dict[str, int], zones: list[str]) -> SafeString:
    """`zones` gives each its colour."""
    parts = [
        BarPart(f"{zone or 'No zone'}: {ready_by_zone[zone]}", ready_by_zone[zone], series_tone(index))
        for index, zone in enumerate(zones)
        if zone in ready_by_zone
    ]
    return stacked_bar(parts, sum(ready_by_zone.values()))


@register.simple_tag
def usage_bar(usage: NodeResourceUse) -> SafeString:
    nearly_full = usage.requested >= NEARLY_FULL * usage.allocatable
    return bar(usage.requested, usage.allocatable, "bad" if usage.overdrawn else "warn" if nearly_full else "info")


@register.simple_tag
def room_bar(use: report.ResourceUse) -> SafeString:
    parts = [
        BarPart("Requested", use.allocatable - use.free, "info"),  # Without what some nodes' pods overdraw.
        BarPart("Free and usable", use.free - use.stranded, "good"),
        BarPart("Free but stranded", use.stranded, "warn"),
    ]
    return stacked_bar(parts, use.allocatable)


@register.filter
def series_tone(index: int) -> str:
    return f"series-{index % SERIES_COLOURS}"


@register.simple_tag
def score_bar(node: RankedNode, best: int) -> SafeString:
    parts = [
        BarPart(f"{score.plugin}: {score.weighted}", score.weighted, series_tone(index))
        for index, score in enumerate(node.scores)
    ]
    return stacked_bar(parts, best)


@register.inclusion_tag("parts/chart.html")
def chart(name: str, minutes: Sequence[Activity]) -> dict[str, Any]:
    """One stacked column a minute."""
    series = CHARTS[name]
    show = duration if name == "latency" else "{:,}".format
    table = [[getattr(minute, one.field) or 0 for one in series] for minute in minutes]
    peak = max(map(sum, table))
    columns = []
    for place, (minute, amounts) in enumerate(zip(minutes, table, strict=True)):
        rectangles, top = [], 100.0
        for one, amount in zip(series, amounts, strict=True):
            if amount:
                height = 100 * amount / peak
                top -= height
                rectangles.append((one.tone, place, f"{top:.1f}", f"{height:.1f}"))
        if rectangles:
            told = ", ".join(f"{one.label} {show(amount)}" for one, amount in zip(series, amounts, strict=True))
            shapes = format_html_join("", '<rect class="{}" x="{}.1" width="0.8" y="{}" height="{}"/>', rectangles)
            columns.append((f"{minute.start:%H:%M} UTC: {told}", place, shapes))
    column = '<g><title>{}</title><rect class="slot" x="{}" width="1" height="100"/>{}</g>'
    return {
        "series": series,
        "minutes": minutes,
        "peak": show(peak) if peak else "",
        "columns": format_html_join("", column, columns),
    }
