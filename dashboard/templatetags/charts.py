"""Charts over time, which pygal draws on the server as SVG.

The Content-Security-Policy allows no inline style or script, so pygal's are taken out, and figures.css styles the rest.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple
from xml.etree import ElementTree

from django import template
from django.utils.safestring import SafeString, mark_safe

from dashboard.queries.activity import PERIODS, ActivityOverTime, Period
from dashboard.templatetags.frame import TemplateContext, tab
from dashboard.wording import duration, span

register = template.Library()

WIDTH, HEIGHT = 380, 190  # About the size of a card on a phone and on a wide screen, so that text is hardly scaled.
READING_HEIGHT = 30
# Seconds in each unit. A chart of times takes the largest that its highest bar has two of.
TIME_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 0.001}

_UNUSED_TAGS = ("defs", "title", "desc", ElementTree.Comment)


class Series(NamedTuple):
    label: str
    field: str  # Of an Activity.
    tone: str


class Chart(NamedTuple):
    unit: str  # Empty for a time, whose unit depends on its size.
    series: tuple[Series, ...]


CHARTS = {
    "binds": Chart("pods", (Series("Placed", "bound", "info"),)),
    "waits": Chart("", (Series("Mean wait", "mean_wait_seconds", "odd"),)),
    "evictions": Chart("pods", (Series("Evicted", "victims", "bad"),)),
    "writes": Chart(
        "statuses",
        (
            Series("Written", "written", "info"),
            Series("Unchanged", "unchanged", "idle"),
            Series("Held back", "held_back", "warn"),
        ),
    ),
}

ChartValues = tuple[tuple[float | None, ...], ...]  # A row for each slot, and a column for each series.


@register.inclusion_tag("parts/chart.html")
def chart(name: str, activity: ActivityOverTime) -> dict[str, Any]:
    shown = CHARTS[name]
    table = tuple(tuple(getattr(one, series.field) for series in shown.series) for one in activity.slots)
    peak = max(sum(filter(None, row)) for row in table)
    return {
        "series": shown.series,
        "period": activity.period,
        "slot": span(activity.period.slot.total_seconds()),
        "peak": _amount(shown, peak),
        "svg": _draw(shown, table, activity.total.start, activity.period) if peak else "",
    }


@register.simple_tag(takes_context=True)
def period_tabs(context: TemplateContext) -> SafeString:
    tabs = (tab(context, "period", name, one.title.capitalize(), anchor="#period") for name, one in PERIODS.items())
    return mark_safe("".join(tabs))


@lru_cache(maxsize=64)  # Drawing takes longer than the rest of a page, and open pages mostly ask for the same chart.
def _draw(shown: Chart, table: ChartValues, first: datetime, period: Period) -> SafeString:
    import pygal  # It is slow to import, and most processes draw nothing.
    from pygal.etree import etree

    etree.to_etree()  # It would take lxml wherever that is installed.
    peak = max(sum(filter(None, row)) for row in table)
    unit = shown.unit or next((name for name, size in TIME_UNITS.items() if peak >= 2 * size), "milliseconds")
    slot = period.slot
    starts = [first + index * slot for index in range(len(table))]
    time_format = "%a %H:%M" if slot * len(table) > timedelta(days=1) else "%H:%M"
    round_time = (slot * period.labelled_every).total_seconds()
    plot = pygal.StackedBar(
        width=WIDTH,
        height=HEIGHT,
        margin=4,
        margin_top=READING_HEIGHT + 8,
        margin_right=10,
        spacing=6,
        style=pygal.style.Style(title_font_size=11),
        css=[],
        js=[],
        no_prefix=True,
        show_legend=False,  # The page's own wraps on a phone.
        x_labels=[f"{start:{time_format}}" for start in starts],
        x_labels_major=[f"{start:{time_format}}" for start in starts if not start.timestamp() % round_time],
        show_minor_x_labels=False,
        truncate_label=-1,
        y_title=unit,
        min_scale=2,
        max_scale=4,
        order_min=0 if shown.unit else None,  # No fractions of a pod.
        value_formatter="{:,.12g}".format,
    )
    for series, values in zip(shown.series, zip(*table, strict=True), strict=True):
        plot.add(series.label, [(value or 0) / TIME_UNITS.get(unit, 1) for value in values])
    svg = plot.render_tree()
    for index, series in enumerate(shown.series):
        svg.find(f".//g[@class='series serie-{index} color-{index}']").set("class", series.tone)
    times = [f"{start:{time_format}} to {start + slot:%H:%M} UTC" for start in starts]
    _add_readings(svg, times, [_reading(shown, row) for row in table])
    _strip(svg)
    svg.attrib = {"viewBox": svg.get("viewBox"), "aria-hidden": "true"}
    return mark_safe(ElementTree.tostring(svg, encoding="unicode"))


def _add_readings(svg: ElementTree.Element, times: Sequence[str], readings: Sequence[str]) -> None:
    """Lays a column over each slot. While the pointer is on it, the style sheet shows the slot's values."""
    plot = svg.findall(".//g[@class='plot']")[0]
    height = plot.findall("rect")[0].attrib["height"]
    bars = plot.findall(".//g[@class='bar']/rect")[: len(times)]
    step = float(bars[1].attrib["x"]) - float(bars[0].attrib["x"])
    for bar, time, reading in zip(bars, times, readings, strict=True):
        column = ElementTree.SubElement(plot, "g", {"class": "slot"})
        ElementTree.SubElement(column, "rect", x=bar.attrib["x"], width=f"{step:.2f}", height=height)
        ElementTree.SubElement(column, "text", y=str(8 - READING_HEIGHT)).text = time
        ElementTree.SubElement(column, "text", {"class": "reading"}, y="-8").text = reading


def _strip(parent: ElementTree.Element) -> None:
    for child in list(parent):
        if child.tag in _UNUSED_TAGS or "overlay" in child.get("class", ""):
            parent.remove(child)
        else:
            _strip(child)


def _reading(shown: Chart, row: Sequence[float | None]) -> str:
    amounts = ("none" if value is None else _amount(shown, value) for value in row)
    return ", ".join(f"{series.label}: {amount}" for series, amount in zip(shown.series, amounts, strict=True))


def _amount(shown: Chart, value: float) -> str:
    return f"{value:,}" if shown.unit else duration(value)
