"""Filters that put states, amounts and times into words."""

import re
from datetime import UTC, datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.wording import duration, event_tone, label, span, tone
from scheduler_core.advice.diagnosis.titles import plain
from scheduler_core.advice.diagnosis.workloads import describe_members, main_cause
from scheduler_core.advice.words import counted, sentence
from scheduler_core.objects.quantity import format_amount

register = template.Library()

for function in (counted, describe_members, duration, event_tone, label, main_cause, plain, sentence, tone):
    register.filter(function.__name__, function)


@register.filter
def badge(state: str) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', tone(state), label(state))


@register.filter
def breakable(text: str) -> SafeString:
    """Lets a taint or a label wrap at its signs, and not in the middle of a word."""
    return format_html_join("", "{}<wbr>", zip(re.split("(?<=[/=:])", text)))


@register.filter
def with_code(text: str) -> SafeString:
    """Shows what stands between backticks as code."""
    parts = [*text.split("`"), ""]
    pairs = zip(parts[::2], parts[1::2], strict=False)
    return format_html_join(
        "", "{}{}", ((words, code and format_html("<code>{}</code>", code)) for words, code in pairs)
    )


@register.filter
def number(count: int | None) -> str:
    return f"{count or 0:,}"


@register.filter
def percent(share: float) -> str:
    return f"{share:.0%}"


@register.filter
def amount(value: int, resource: str) -> str:
    return format_amount(resource, value)


@register.filter
def age(moment: datetime | None) -> SafeString | str:
    return _time(moment, span((timezone.now() - moment).total_seconds())) if moment else "–"


@register.filter
def due(moment: datetime) -> SafeString:
    seconds = (moment - timezone.now()).total_seconds()
    return _time(moment, f"in {span(seconds)}" if seconds >= 1 else "now")


@register.filter
def clock(moment: datetime) -> SafeString:
    """The time in UTC, with the date unless it is today's."""
    moment = moment.astimezone(UTC)
    return _time(moment, f"{moment:%H:%M:%S}" if moment.date() == timezone.now().date() else f"{moment:%F %H:%M:%S}")


def _time(moment: datetime, text: str) -> SafeString:
    stamp = moment.astimezone(UTC)
    return format_html('<time datetime="{}" title="{}">{}</time>', f"{stamp:%FT%TZ}", f"{stamp:%F %T} UTC", text)
