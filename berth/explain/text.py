"""The text form. It leads with the answer, and its length does not grow with the cluster."""

from collections.abc import Hashable, Iterator

import numpy as np

from berth.explain.fixes import fixes_in_text, numbered_fixes
from berth.explain.gaps import describe_gaps
from berth.explain.inquiry import AlikePods, Inquiry
from berth.explain.workloads import StuckPod, Survey
from scheduler_core.advice.diagnosis.explanation import Explanation
from scheduler_core.advice.diagnosis.refusal import Answer, count_causes, gang_answer, refusal_answer
from scheduler_core.advice.diagnosis.remarks import remarks, room_for_replicas
from scheduler_core.advice.diagnosis.titles import plain
from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus
from scheduler_core.advice.diagnosis.workloads import main_cause, where_to_look, workload_answer
from scheduler_core.advice.words import clipped, counted, some, table
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.objects.workloads import WorkloadRef, workload_of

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
    groups, survey = inquiry.groups, Survey(inquiry)
    for answer in survey.applied.values():
        yield list(_lines(answer))
    # A workload that is known only by its pending pods has nothing to add to their answer.
    workloads = [one for one in survey.workloads if one.status.known or (inquiry.wanted and not groups)]
    for workload in workloads[:GROUPS_IN_FULL]:
        answer = workload_answer(workload.status, str(workload.status.ref))
        yield list(_lines(answer, answer.detail, *workload.notes, *where_to_look(workload.status)))
        fixes = inquiry.fixes_for_refused(workload.status)
        yield [f"  {line}" for line in numbered_fixes(fixes, workload.status.ref.key, bool(inquiry.wanted))]
    if rest := [one.status for one in workloads[GROUPS_IN_FULL:]]:
        yield list(_more_workloads(rest))
    yield from _stuck_pods(survey.stuck_pods)

    groups = [group for group in groups if not _is_answered(group, survey)]
    if len(groups) > 1 or not (groups or survey.applied or workloads or survey.stuck_pods):
        yield [_tally(inquiry, groups)]
    if len(groups) > GROUPS_WITHOUT_OVERVIEW:
        yield list(_overview(inquiry, groups))
    for group in groups[:GROUPS_IN_FULL]:
        yield from _in_full(inquiry, group)
    if len(groups) > GROUPS_IN_FULL:
        yield ["To see another pod in full, use --pod NAMESPACE/NAME."]
    yield describe_gaps(inquiry, (one.pod for one in survey.stuck_pods if one.notes))


def _lines(answer: Answer, *notes: str) -> Iterator[str]:
    yield answer.summary
    yield from (f"  {line}" for line in (*answer.obstacles, *notes) if line)


def _is_answered(group: AlikePods, survey: Survey) -> bool:
    """Whether a template's verdict would only repeat, or seem to contradict, the answer about its workload."""
    if (template := group.subjects[0].template) is None:
        return False
    ref = WorkloadRef.of(template)
    if (applied := survey.applied.get(ref)) is not None:
        # One more pod may not fit beside the old ones, and the rollout still finish by stopping one first.
        return not (group.fits or applied.obstacles)
    return any(one.status.refusal and one.status.ref == ref for one in survey.workloads)


def _more_workloads(statuses: list[WorkloadStatus]) -> Iterator[str]:
    rows = [(f"{one.ready:,} of {one.wanted:,}", str(one.ref), main_cause(one)) for one in statuses[:GROUPS_IN_BRIEF]]
    yield from table([("Ready", "Also short of pods", "Cause"), *rows], numbers=(0,))
    if unshown := statuses[GROUPS_IN_BRIEF:]:
        yield f"And {counted(len(unshown), 'more workload')}, which --output json lists."


def _stuck_pods(stuck: list[StuckPod]) -> Iterator[list[str]]:
    alike: dict[Hashable, list[StuckPod]] = {}
    for one in stuck:
        alike.setdefault((workload_of(one.pod) or one.pod.uid, one.cause, bool(one.notes)), []).append(one)
    for first, *others in list(alike.values())[:GROUPS_IN_FULL]:
        same = f"The same goes for {some([one.pod.name for one in others])}." if others else ""
        describe = f"`kubectl describe pod {first.pod.name} -n {first.pod.namespace}` shows what its kubelet says."
        yield list(_lines(first.answer, *(first.notes or [f"{first.answer.detail} {describe}"]), same))
    if unshown := sum(map(len, list(alike.values())[GROUPS_IN_FULL:])):
        yield [f"And {counted(unshown, 'more pod')} Pending on a node, which --output json lists."]


def _tally(inquiry: Inquiry, groups: list[AlikePods]) -> str:
    nodes = counted(inquiry.cluster.nodes.count, "node")
    if not groups:
        return f"No pod is pending, among {counted(len(inquiry.cluster.pods), 'pod')} and {nodes}."
    refused = sum(len(group.subjects) for group in groups if not group.fits)
    judged = sum(len(group.subjects) for group in groups)
    gated = sum(len(one.subjects) for one in groups if one.fits and one.subjects[0].pod.spec.scheduling_gates)
    tally = f"{refused:,} can go nowhere, {judged - refused - gated:,} would fit"
    tally += f", {gated:,} held by scheduling gates" if gated else ""
    return f"{counted(judged, 'pod')} judged against {nodes}: {tally}."


def _overview(inquiry: Inquiry, groups: list[AlikePods]) -> Iterator[str]:
    rows = [("Pods", "Such as", "Answer")]
    for group in groups[:GROUPS_IN_BRIEF]:
        gang, verdict = inquiry.waiting_gang(group.subjects[0]), inquiry.judge(group.subjects[0])
        if refusal := group.subjects[0].refusal:
            brief = f"Refused by the API server: {refusal}"
        elif verdict.pod.spec.scheduling_gates:
            brief = "Held by its scheduling gates"
        elif gang:
            brief = f"Its gang {gang.gang.name} waits: {gang.summary}"
        elif verdict.fits:
            brief = f"Fits, best on {verdict.chosen}"
        else:
            brief = refusal_answer(Explanation.of(verdict), verdict.cause).obstacles[0]
        rows.append((f"{len(group.subjects):,}", verdict.pod.key, brief))
    yield from table(rows, numbers=(0,))
    if unshown := sum(len(group.subjects) for group in groups[GROUPS_IN_BRIEF:]):
        yield f"And {counted(unshown, 'more pod')}, which --output json lists."


def _in_full(inquiry: Inquiry, group: AlikePods) -> Iterator[list[str]]:
    subject = group.subjects[0]
    if subject.refusal:
        yield [f"{_name(group)} would not be created. The API server refuses it: {subject.refusal}."]
        return
    gang, verdict, placed_on = inquiry.waiting_gang(subject), inquiry.judge(subject), subject.placed_on
    if gang:
        answer = gang_answer(gang.evidence(), _name(group))
        yield list(_lines(answer, answer.detail))
        if verdict.fits:  # The best nodes for one member would only distract.
            yield [f"  {line}" for line in (*inquiry.advise(subject).notes, *fixes_in_text(inquiry, subject))]
            return
    explanation = Explanation.of(verdict, thorough=True)
    if not (gang and verdict.pod_fault_in_full):  # Else the gang's answer has quoted the member's.
        yield list(_headline(group, verdict, explanation))
    for section in (
        () if placed_on else inquiry.advise(subject).notes,
        _best_nodes(verdict, placed_on),
        _cause_table(explanation),
        _nearest_misses(explanation, placed_on),
        (
            *_alike_pods(group),
            *remarks(verdict, inquiry.policy, subject.template, placed=bool(placed_on)),
        ),
        () if placed_on else fixes_in_text(inquiry, subject),
    ):
        yield [f"  {line}" for line in section]


def _name(group: AlikePods) -> str:
    subject = group.subjects[0]
    name = subject.pod.key
    if subject.template:
        name = f"{name} (from the template of a {type(subject.template).__name__})"
    if others := len(group.subjects) - 1:
        name = f"{name} (and {others:,} more like it)"
    return name


def _headline(group: AlikePods, verdict: Verdict, explanation: Explanation) -> Iterator[str]:
    subject, opening, best = group.subjects[0], _name(group), ""
    if subject.placed_on:
        opening += f" is on {subject.placed_on}. Judged afresh, it"
    elif gates := subject.pod.spec.scheduling_gates:
        opening += f" is held by its scheduling gates: {some([gate.name for gate in gates])}. Otherwise it"
    else:
        best = f", best on {verdict.chosen}"
    if verdict.fits:
        yield f"{opening} fits on {len(verdict.rows):,} of {counted(explanation.evidence.nodes, 'node')}{best}."
        yield from (f"  {line}" for line in room_for_replicas(verdict, subject.template, len(group.subjects)))
    else:
        answer = refusal_answer(explanation, verdict.cause, opening)
        yield answer.summary
        yield from (f"  {clipped(line)}" for line in answer.obstacles)


def _alike_pods(group: AlikePods) -> Iterator[str]:
    if others := [subject.pod.name for subject in group.subjects[1:]]:
        workload = workload_of(group.subjects[0].pod)
        yield f"The same goes for {some(others)}" + (f", of {workload}." if workload else ".")


def _cause_table(explanation: Explanation) -> Iterator[str]:
    evidence = explanation.evidence
    if evidence.pod_at_fault or len(evidence.refusals) < (1 if evidence.feasible else 2):
        return  # The headline already names the only cause.
    if all(refusal.count == evidence.nodes for refusal in evidence.refusals):
        return  # It also names the causes that apply to every node.
    rows = [(f"{cause.nodes:,}", f"{cause.alone:,}", cause.text) for cause in count_causes(explanation)]
    yield from table([("Nodes", "With this alone", "Cause"), *rows], numbers=(0, 1))


def _nearest_misses(explanation: Explanation, placed_on: str) -> Iterator[str]:
    evidence = explanation.evidence
    heading, misses = "Its own node", [miss for miss in evidence.misses if miss.node == placed_on]
    if not misses:
        if evidence.feasible or evidence.pod_at_fault:
            return
        heading = "Nearest misses"
        misses = [miss for miss in evidence.misses if explanation.meant_for[explanation.rows[miss.node]]]
    lines, before = [], None
    for miss in misses[:MISSES_SHOWN]:
        texts = ["The same"] if miss.failed == before else [f"{plain(one.reason)}: {one.detail}" for one in miss.failed]
        lines += [("" if index else miss.node, text) for index, text in enumerate(texts)]
        before = miss.failed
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
