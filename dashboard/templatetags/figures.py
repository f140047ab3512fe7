"""Bars as SVG, whose sizes are attributes and so pass a Content-Security-Policy that forbids styles."""

from collections.abc import Iterable
from typing import NamedTuple

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.queries.nodes import NodeResourceUse
from dashboard.queries.queues import Allowance
from dashboard.wording import label, tone
from scheduler_core.advice.capacity import report
from scheduler_core.advice.diagnosis.workload_status import Rollout
from scheduler_core.engine.reporting.evidence import RankedNode

register = template.Library()

SERIES_COLOURS = 10
NEARLY_FULL = 0.9


class BarPart(NamedTuple):
    label: str
    amount: float
    tone: str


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


@register.simple_tag
def allowance_bar(allowance: Allowance) -> SafeString:
    """The whole bar is the queue's limit, if it has one."""
    parts = [
        BarPart("In use", allowance.use - allowance.borrowed, "info"),
        BarPart("Beyond its guarantee", allowance.borrowed, "warn"),
        BarPart("Guaranteed and idle", allowance.idle, "good"),
    ]
    return stacked_bar(parts, max(allowance.limit or 0, allowance.use + allowance.idle))


@register.simple_tag
def rollout_bar(rollout: Rollout) -> SafeString:
    parts = [
        BarPart("New and ready", rollout.updated_ready, "good"),
        BarPart("New, not ready", rollout.updated - rollout.updated_ready, "warn"),
        BarPart("Outdated", rollout.outdated, "idle"),
    ]
    return stacked_bar(parts, rollout.updated + rollout.outdated)
