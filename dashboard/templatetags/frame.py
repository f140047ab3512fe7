"""The parts that pages share: navigation, banners, links, and controls whose state is in the address."""

from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import blake2s
from typing import Any
from urllib.parse import quote

from django import template
from django.http import QueryDict
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import capfirst

from dashboard.queries.situation import Situation
from scheduler_core.advice.words import some
from scheduler_core.models.scoping import current_scope

register = template.Library()

TemplateContext = dict[str, Any]


@register.inclusion_tag("parts/banners.html", takes_context=True)
def banners(context: TemplateContext) -> TemplateContext:
    situation = context.get("situation") or Situation.read()
    return {
        "worker": situation.worker,
        "controls": situation.controls,
        "full_disk": situation.full_disk,
        "scope": current_scope(),
        "namespaces": some(sorted(current_scope().namespaces or ())),
        "ignored": context.get("ignored"),
    }


@register.simple_tag(takes_context=True)
def nav_link(context: TemplateContext, path: str, text: str) -> SafeString:
    here = context["request"].path
    return format_html('<a href="{}"{}>{}</a>', path, _current(here.split("/")[1] == path.strip("/"), "page"), text)


@register.filter
def pod_url(pod: Any) -> str:
    """Not through `reverse`, which is too slow for a map of nodes and raises on a dump's odd name."""
    return f"/pods/{quote(pod.namespace)}/{quote(pod.name)}/"


@register.filter
def node_url(name: str) -> str:
    return f"/nodes/{quote(name)}/"


@register.filter
def service_url(name: str, namespace: str) -> str:
    return f"/services/{quote(namespace)}/{quote(name)}/"


@register.filter
def workload_url(workload: Any) -> str:
    return f"/workloads/{quote(workload.namespace)}/{quote(workload.kind.lower())}/{quote(workload.name)}/"


@register.filter
def pod_link(pod: Any) -> SafeString:
    if not pod.namespace:  # Another team's.
        return format_html('<span class="muted">{}</span>', capfirst(pod.name))
    shape = '<a href="{}"><span class="muted">{}/</span><wbr>{}</a>'
    return format_html(shape, pod_url(pod), pod.namespace, pod.name)


@register.filter
def workload_link(workload: Any) -> SafeString:
    shape = '<a href="{}"><span class="muted">{}/</span><wbr>{}</a>'
    return format_html(shape, workload_url(workload), workload.namespace, workload.name)


@register.filter
def queue_link(name: str) -> str:
    return format_html('<a href="/queues/{}/">{}</a>', quote(name), name) if name else ""


@register.filter
def levels_below(level: int, top: int) -> range:
    return range(level - top)


@register.filter
def node_link(name: str) -> str:
    return format_html('<a href="{}">{}</a>', node_url(name), name) if name else ""


@register.filter
def revision_link(number: int, prefix: str = "") -> str:
    if current_scope().limited:  # The policy is closed to this reader.
        return f"{prefix}{number}"
    address = reverse("admin:scheduler_core_policyrevision_change", args=[number])
    return format_html('<a href="{}" title="Policy revision {}">{}{}</a>', address, number, prefix, number)


@register.filter
def row_id(key: object) -> str:
    """An element's id, by which a live update knows it again."""
    return f"r{blake2s(repr(key).encode(), digest_size=8).hexdigest()}"


@register.filter
def lookup(mapping: dict[Any, Any], key: object) -> Any:
    return mapping.get(key)


@register.simple_tag(takes_context=True)
def tab(
    context: TemplateContext,
    name: str,
    value: str,
    text: str,
    count: int | None = None,
    tone: str = "",
    anchor: str = "",
) -> SafeString:
    shape = '<a id="{}" href="{}"{}{}>{}{}</a>'
    return format_html(
        shape,
        row_id((name, str(value))),
        _address(context, **{name: value}) + anchor,
        _current((getattr(context["asked"], name) or "") == value),
        format_html(' class="key {}"', tone) if tone else "",
        text,
        "" if count is None else format_html(" <b>{}</b>", f"{count:,}"),
    )


@register.simple_tag(takes_context=True)
def sort_link(context: TemplateContext, first: str, text: str) -> SafeString:
    """`first` is the order of the first click. The second reverses it."""
    reverse = first[1:] if first.startswith("-") else f"-{first}"
    address = _address(context, sort=reverse if context["asked"].sort == first else first)
    return format_html('<a href="{}">{}</a>', address, text)


@register.simple_tag(takes_context=True)
def sort_head(context: TemplateContext, first: str, text: str, css: str = "") -> SafeString:
    sort = context["asked"].sort
    order = "descending" if sort.startswith("-") else "ascending"
    mark = format_html(' aria-sort="{}"', order) if sort.lstrip("-") == first.lstrip("-") else ""
    return format_html('<th class="{}"{}>{}</th>', css, mark, sort_link(context, first, text))


@register.simple_tag(takes_context=True)
def field(context: TemplateContext, name: str, label: str, hint: str = "", kind: str = "text") -> SafeString:
    shape = '<label><span>{}</span><input type="{}" name="{}" value="{}" placeholder="{}" {}></label>'
    value = context["request"].GET.get(name, "")
    if isinstance(moment := getattr(context.get("asked"), name, None), datetime):
        value = f"{moment.astimezone(UTC):%FT%T}"  # The input shows nothing for a date alone, or for an offset.
    # Without a step of one second, the browser refuses to send a time whose seconds differ from the first value's.
    extra = mark_safe('step="1"' if kind == "datetime-local" else 'autocapitalize="off"')
    return format_html(shape, label, kind, name, value, hint, extra)


@register.simple_tag(takes_context=True)
def choice(context: TemplateContext, name: str, label: str, options: Iterable[str] | dict[str, str]) -> SafeString:
    chosen = context["request"].GET.get(name, "")
    texts = {"": "Any"} | (options if isinstance(options, dict) else {option: option for option in options})
    texts.setdefault(chosen, chosen)
    rows = ((value, " selected" if value == chosen else "", text) for value, text in texts.items())
    html = format_html_join("", '<option value="{}"{}>{}</option>', rows)
    return format_html('<label><span>{}</span><select name="{}">{}</select></label>', label, name, html)


@register.simple_tag(takes_context=True)
def keep(context: TemplateContext, *names: str) -> SafeString:
    """Hidden inputs for query parameters that a filter form has no control for."""
    given = context["request"].GET
    kept = ((name, given[name]) for name in names if name in given)
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', kept)


def _current(is_current: bool, kind: str = "true") -> str:
    return mark_safe(f' aria-current="{kind}"') if is_current else ""


def _address(context: TemplateContext, **changes: str) -> str:
    """The current URL with these parameters changed, and back at page 1."""
    query: QueryDict = context["request"].GET.copy()
    for name, value in (changes | {"page": ""}).items():
        query.setlist(name, [value] if value else [])
    return f"?{query.urlencode()}"
