from collections.abc import Iterator
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.queries.filters import PodDetailFilter, PodFilter
from dashboard.queries.listing import distinct
from dashboard.queries.pod import pod_detail
from dashboard.queries.pods import (
    MOST_DELETED,
    WAITING_STATES,
    cause_choices,
    count_by_state,
    deleted_pods,
    group_pods,
    list_pods,
    states_meant,
)
from dashboard.views.parameters import read_filter, unknown
from scheduler_core.advice.diagnosis.explanation import Explanation, NodeGroup
from scheduler_core.advice.diagnosis.titles import plain
from scheduler_core.engine.reporting.evidence import NodeReason
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.models import PodRecord

SHOWN_GROUPS = 40
SHOWN_SCORES = 8
MOST_SUGGESTIONS = 500


class MatrixRow(NamedTuple):
    key: tuple[tuple[str, str], ...]
    group: NodeGroup
    cells: list[list[NodeReason]]  # By plugin.


def pods(request: HttpRequest) -> HttpResponse:
    asked, context = read_filter(request, PodFilter)
    counts, meant = count_by_state(asked), states_meant(asked)
    grouped = set(meant) <= set(WAITING_STATES) and not (asked.q or asked.owner)
    matching = sum(counts.get(state, 0) for state in meant)
    # A deleted pod has no state, labels or owner left to match.
    only_by_name = not (asked.selector or asked.cause or asked.owner or asked.node or asked.gang)
    context |= {
        "counts": counts,
        "total": sum(counts.values()),
        "waiting": sum(counts.get(state, 0) for state in WAITING_STATES),
        "refused": counts.get(PodState.UNSCHEDULABLE, 0),
        "narrowed": any((asked.q, asked.namespace, asked.selector, asked.cause, asked.owner, asked.node, asked.gang)),
        "grouped": grouped,
        "page": group_pods(asked) if grouped else list_pods(asked, matching),
        "namespaces": distinct(PodRecord.objects.all(), "namespace"),
        "causes": {cause: plain(cause) for cause in cause_choices()},
        "deleted": deleted_pods(asked) if only_by_name and (asked.state == "all" or not counts) else [],
        "most_deleted": MOST_DELETED,
    }
    return render(request, "pages/pods.html", context)


def pod(request: HttpRequest, namespace: str, name: str) -> HttpResponse:
    asked, context = read_filter(request, PodDetailFilter)
    details = pod_detail(namespace, name, asked.decision, asked.node)
    if details is None:
        return unknown(request, "pod" if asked.decision is None else "such decision about", f"{namespace}/{name}")
    context |= {"details": details, "pod": details.pod, "decision": details.decision, "situation": details.situation}
    context["answer"] = details.answer
    if explanation := details.explanation:
        context |= _evidence(explanation, asked.node)
    return render(request, "pages/pod.html", context)


def _evidence(explanation: Explanation, asked_node: str) -> dict[str, Any]:
    ranked = [
        (rank, node)
        for rank, node in enumerate(explanation.ranking, 1)
        if rank <= SHOWN_SCORES or node.node == asked_node
    ]
    names = explanation.roster if len(explanation.roster) <= MOST_SUGGESTIONS else ()
    return {
        "explanation": explanation,
        "evidence": explanation.evidence,
        "matrix": list(_matrix(explanation)),
        "unshown_nodes": sum(len(group.nodes) for group in explanation.node_groups[SHOWN_GROUPS:]),
        "ranked": ranked,
        "scores_by_plugin": list(zip(*(node.scores for _, node in ranked), strict=True)),
        "best_score": max((node.total for _, node in ranked), default=0),
        "suggestions": sorted(filter(None, names)),
    }


def _matrix(explanation: Explanation) -> Iterator[MatrixRow]:
    for group in explanation.node_groups[:SHOWN_GROUPS]:
        cells = [[one for one in group.failed if one.plugin == plugin] for plugin in explanation.plugins]
        yield MatrixRow(tuple(sorted((one.plugin, one.reason) for one in group.failed)), group, cells)
