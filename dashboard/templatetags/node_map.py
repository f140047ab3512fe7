"""The cells of the node map. There can be thousands, which is too many for a template's loop."""

from html import escape

from django import template
from django.utils.safestring import SafeString, mark_safe

from dashboard.queries.nodes import MapCell, MapGroup
from dashboard.templatetags.frame import node_url
from dashboard.wording import tone
from scheduler_core.cluster.health import NodeState

register = template.Library()

LOAD_STEPS = 5


@register.simple_tag
def cells(area: MapGroup, color: str, dense: bool) -> SafeString:
    """On a dense map only nodes in trouble are links, which keeps the page a fifth of the size."""
    return mark_safe("".join(_cell(cell, color, not dense or cell.state != NodeState.READY) for cell in area.cells))


def _cell(cell: MapCell, color: str, linked: bool) -> str:
    if cell.load is None:
        shade, told = tone(cell.state) if color == "state" else "idle", cell.state
    else:
        shade = f"load-{min(int(cell.load * LOAD_STEPS), LOAD_STEPS - 1)}"
        told = f"{cell.state}, {cell.load:.0%} of {color} requested"
    if not linked:
        return f'<i class="{shade}"></i>'
    title = escape(f"{cell.name}: {told}")
    # The table below has the same links, so the keyboard is spared a stop at each cell.
    return f'<a class="{shade}" href="{node_url(cell.name)}" title="{title}" tabindex="-1"></a>'
