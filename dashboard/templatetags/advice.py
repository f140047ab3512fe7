"""Tags that bring a worker's answer into a page, and ask for one if it is missing."""

import msgspec
from django import template
from django.db import OperationalError

from dashboard.advice.questions import fixes_for, preview_of
from dashboard.queries.pod import PodDetail
from scheduler_core.advice.spread import SpreadChange
from scheduler_core.advice.what_if.digest import by_zone, grouped
from scheduler_core.advice.words import some

register = template.Library()

register.simple_tag(preview_of)
for wording in (by_zone, grouped, some):
    register.filter(wording.__name__, wording)


@register.simple_tag(name="fixes_for")
def fixes_if_possible(details: PodDetail) -> object:
    """Asking stores a question and a task. On a full disk the pod's page must open all the same."""
    try:
        return fixes_for(details)
    except (OperationalError, OSError):
        return None


@register.filter
def zones_of(changes: list[SpreadChange]) -> list[str]:
    return sorted({zone for change in changes for zone in change.before | change.after})


@register.filter
def total(pods: dict[str, int]) -> int:
    return sum(pods.values())


@register.filter
def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()
