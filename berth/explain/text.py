"""The text form. It leads with the answer, and its length does not grow with the cluster."""

from collections.abc import Iterator

import numpy as np

from berth.explain.answer import Headline, answer
from berth.explain.causes import causes_of
from berth.explain.fixes import fixes_in_text
from berth.explain.gaps import describe_gaps
from berth.explain.inquiry import AlikePods, Inquiry
from berth.explain.remarks import remarks
from dashboard.wording import plain
from scheduler_core.advice.words import clipped, counted, some, table
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.objects.workloads import workload_of
from scheduler_core.simulation.manifests import is_idle

GROUPS_WITHOUT_OVERVIEW = 2
GROUPS_IN_FULL = 10
GROUPS_IN_BRIEF = 100
MISSES_SHOWN = 3
BEST_SHOWN = 3


def explain_in_text(inquiry: Inquiry) -> Iterator[str]:
    """Lines, which may still hold control characters from the input."""
    for index, paragraph in enumerate(filter(None, _paragraphs(inquiry))):
        if index:
            yield ""
        yield from paragraph


def _paragraphs(inquiry: Inquiry) -> Iterator[list[str]]:
    groups = inquiry.groups()
    if len(groups) != 1:
        yield [_tally(inquiry, groups)]
    if len(groups) > GROUPS_WITHOUT_OVERVIEW:
        yield list(_overview(inquiry, groups))
    for group in groups[:GROUPS_IN_FULL]:
        yield from _in_full(inquiry, group)
    if len(groups) > GROUPS_IN_FULL:
        yield ["To see another pod in full, use --pod NAMESPACE/NAME."]
    yield list(_unjudged_templates(inquiry))
    yield describe_gaps(inquiry)


def _tally(inquiry: Inquiry, groups: list[AlikePods]) -> str:
    nodes = counted(inquiry.cluster.nodes.count, "node")
    if not groups:
        where = f" in the namespace {inquiry.namespace}" if inquiry.namespace else ""
        return f"No pod is pending{where}, among {counted(len(inquiry.cluster.pods), 'pod')} and {nodes}."
    refused = sum(len(group.subjects) for group in groups if not group.fits)
    judged = len(inquiry.subjects)
    return (
        f"{counted(judged, 'pod')} judged against {nodes}: {refused:,} can go nowhere, {judged - refused:,} would fit."
    )


def _unjudged_templates(inquiry: Inquiry) -> Iterator[str]:
    """Someone who gives a manifest beside a dump expects a verdict on it, so say why there is none."""
    manifests = inquiry.manifests
    written = [one.key for one in manifests.workloads if not (one.metadata.uid or is_idle(one))]
    if not inquiry.wanted and (names := sorted(set(written) - {one.key for one in manifests.without_pods})):
        yield f"A workload that has pods is not judged by its template: {some(names)}. For that, use --pod {names[0]}."


def _overview(inquiry: Inquiry, groups: list[AlikePods]) -> Iterator[str]:
    rows = [("Pods", "Such as", "Answer")]
    for group in groups[:GROUPS_IN_BRIEF]:
        verdict = inquiry.judge(group.subjects[0])
        if refusal := group.subjects[0].refusal:
            brief = f"Refused by the API server: {refusal}"
        elif verdict.pod.spec.scheduling_gates:
            brief = "Held by its scheduling gates"
        else:
            brief = f"Fits, best on {verdict.chosen}" if verdict.fits else answer(verdict, brief=True).obstacles[0]
        rows.append((f"{len(group.subjects):,}", verdict.pod.key, brief))
    yield from table(rows, numbers=(0,))
    if unshown := sum(len(group.subjects) for group in groups[GROUPS_IN_BRIEF:]):
        yield f"And {counted(unshown, 'more pod')}, which --output json lists."


def _in_full(inquiry: Inquiry, group: AlikePods) -> Iterator[list[str]]:
    verdict, placed_on = inquiry.judge(group.subjects[0]), group.subjects[0].placed_on
    if group.subjects[0].refusal:
        yield [_headline(group, verdict)]
        return
    found = answer(verdict)
    yield [f"{_headline(group, verdict)} {found.lead}".rstrip(), *(f"  {clipped(line)}" for line in found.obstacles)]
    for section in (
        _best_nodes(verdict, placed_on),
        _cause_table(verdict),
        _nearest_misses(verdict, found, placed_on),
        (*_alike_pods(group), *remarks(inquiry, group, verdict)),
        () if placed_on else fixes_in_text(inquiry, group.subjects[0]),
    ):
        yield [f"  {line}" for line in section]


def _headline(group: AlikePods, verdict: Verdict) -> str:
    subject, total = group.subjects[0], verdict.cluster.nodes.count
    name = subject.pod.key
    if subject.template:
        name = f"{name} (from the template of a {type(subject.template).__name__})"
    if others := len(group.subjects) - 1:
        name = f"{name} (and {others:,} more like it)"
    if subject.refusal:
        return f"{name} would not be created. The API server refuses it: {subject.refusal}."
    fit = f"fits on {f'{len(verdict.rows):,}' if verdict.fits else 'none'} of {counted(total, 'node')}"
    if subject.placed_on:
        return f"{name} is on {subject.placed_on}. Judged afresh, it {fit}."
    if gates := subject.pod.spec.scheduling_gates:
        return f"{name} is held by its scheduling gates: {some([gate.name for gate in gates])}. Otherwise it {fit}."
    return f"{name} {fit}" + (f", best on {verdict.chosen}." if verdict.fits else ".")


def _alike_pods(group: AlikePods) -> Iterator[str]:
    if others := [subject.pod.name for subject in group.subjects[1:]]:
        workload = workload_of(group.subjects[0].pod)
        yield f"The same goes for {some(others)}" + (f", of {workload}." if workload else ".")


def _cause_table(verdict: Verdict) -> Iterator[str]:
    """Counts a node under every cause that applies to it, where kube-scheduler's message counts only the first."""
    causes = causes_of(verdict)
    if verdict.pod_fault or len(causes) < (1 if verdict.fits else 2):
        return  # The headline already names the only cause.
    alone = np.sum([cause.nodes for cause in causes], axis=0) == 1
    rows = [
        (
            f"{np.count_nonzero(cause.nodes):,}",
            f"{np.count_nonzero(cause.nodes & alone):,}",
            f"{cause.title}: {cause.numbers(cause.nodes)}",
        )
        for cause in causes
    ]
    yield from table([("Nodes", "Only this", "Cause"), *rows], numbers=(0, 1))


def _nearest_misses(verdict: Verdict, found: Headline, placed_on: str) -> Iterator[str]:
    nodes = verdict.cluster.nodes
    own = nodes.row_of.get(placed_on)
    if own is not None and nodes.present[own] and not verdict.feasible[own]:
        heading, rows = "Its own node", [own]
    elif verdict.fits or verdict.pod_fault:
        return
    else:
        heading, rows = "Nearest misses", [row for row in verdict.nearest_misses(nodes.count) if found.meant_for[row]]
    lines, before = [], None
    for row in rows[:MISSES_SHOWN]:
        failures = verdict.failures(row)
        texts = ["The same"] if failures == before else [f"{plain(one.reason)}: {one.detail}" for one in failures]
        lines += [("" if index else nodes.names[row], text) for index, text in enumerate(texts)]
        before = failures
    if lines:
        yield heading
        yield from (f"  {line}" for line in table(lines))


def _best_nodes(verdict: Verdict, placed_on: str) -> Iterator[str]:
    """A column for each node, and a row for each plugin's weighted score."""
    if verdict.chosen_row is None:
        return
    names = verdict.cluster.nodes.names
    ranked = verdict.rows[np.argsort(-verdict.totals, kind="stable")].tolist()
    own = [row for row in ranked if names[row] == placed_on]
    best = [verdict.chosen_row, *(row for row in ranked[:BEST_SHOWN] if row != verdict.chosen_row)][:BEST_SHOWN]
    shown = list(dict.fromkeys(best + own))
    scores = [verdict.scores(row) for row in shown]
    rows = [("Best nodes", *(names[row] for row in shown)), ("  Total", *(str(sum(one.values())) for one in scores))]
    rows += [
        (f"  {plugin}", *(str(one[plugin]) for one in scores)) for plugin in scores[0] if any(s[plugin] for s in scores)
    ]
    yield from table(rows, numbers=range(1, len(shown) + 1))
    for row in own:
        better = np.count_nonzero(verdict.totals > verdict.totals[verdict.rows.searchsorted(row)])
        yield f"Its own node ranks {better + 1:,} of {len(ranked):,}."
