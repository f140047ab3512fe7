"""Berth's own hooks, each of which calls another package's plugin under its guard and checks what comes back."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, ClassVar, TypeVar

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.changes import POD_CHANGES, ChangeKind, PodChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.errors import one_line
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, Edit, NodeEdit, PodEdit, RefusingNode
from scheduler_core.framework.hooks import Filter, Plugin, Score
from scheduler_core.framework.results import MAX_SCORE, Rejection, Scores, reject_pod
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.requests import check_quantities
from scheduler_core.plugins.installed.guard import BadResult, Guard, PluginFault
from scheduler_core.plugins.installed.interface import Nodes, PackagePlugin

T = TypeVar("T")

MOST_RESULTS = 100
RETRY_SECONDS = 10
NODE_CHANGES = ChangeKind.NODE_LABELS, ChangeKind.NODE_SPEC, ChangeKind.NODE_RESOURCES, ChangeKind.NODE_FEATURES


class Adapter(Plugin):
    source: ClassVar[type[PackagePlugin]]
    guard: ClassVar[Guard]
    _instance: PackagePlugin | None = None

    @property
    def _plugin(self) -> Any:
        """Made in the first guarded call, since its `__init__` may fail too."""
        if self._instance is None:
            self._instance = self.source(self.args)
        return self._instance

    def _call(self, hook: str, pod: Pod, nodes: Nodes, work: Callable[[], T]) -> T:
        if self.load_fault:
            raise PluginFault("could not be loaded", self.load_fault)
        return self.guard.call(hook, pod.key, work, nodes.close)


class FilterAdapter(Adapter, Filter):
    retry_on = (*NODE_CHANGES, *POD_CHANGES)

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        """A filter that fails refuses the pod, since placing it could break the rule."""
        rows = cluster.nodes.rows
        nodes = Nodes(cluster, infos, rows)

        def run() -> list[tuple[Mask, str, Callable[[int], str]]]:
            return [_checked_rejection(each, len(rows)) for each in _few(self._plugin.filter(pod, nodes))]

        try:
            found = self._call("filter", pod, nodes, run) if len(rows) else []
        except PluginFault as fault:
            reason, triggers = f"plugin {self.name} {fault.verdict}", (ChangeKind.NODE_ADDED,)
            refusal = reject_pod(cluster, reason, str(fault), triggers, Code.PLUGIN_FAULT)
            yield refusal._replace(until=cluster.now + RETRY_SECONDS)
            return
        measures = list(dict.fromkeys(nodes.counted))
        for rejected, reason, detail in found:
            mask = cluster.nodes.none()
            mask[rows] = rejected
            yield Rejection(
                mask,
                reason,
                partial(self._detail, detail, pod, nodes, rows),
                eviction_helps=bool(measures),
                retry_on=(*NODE_CHANGES, *(PodChange(kind, measure) for kind in POD_CHANGES for measure in measures)),
            )

    def _detail(self, detail: Callable[[int], str], pod: Pod, nodes: Nodes, rows: Rows, row: int) -> str:
        try:
            return self._call("detail", pod, nodes, lambda: one_line(str(detail(int(rows.searchsorted(row))))))
        except PluginFault as fault:
            return f"{self.name} gave no detail: {fault}"

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        pod, cluster, rows = refusing.pod, refusing.cluster, refusing.cluster.nodes.rows
        nodes, index = Nodes(cluster, NodeInfos(cluster, pod), rows), int(rows.searchsorted(refusing.row))

        def run() -> Choice:
            edits = _few(self._plugin.fixes(pod, nodes, index))
            return [(self._checked_edit(edit, refusing, nodes),) for edit in edits]

        with suppress(PluginFault):  # It is logged, and Berth's own fixes are still offered.
            yield self._call("fixes", pod, nodes, run)

    def _checked_edit(self, edit: object, refusing: RefusingNode, nodes: Nodes) -> Edit:
        if isinstance(edit, PodEdit):
            edit = dataclasses.replace(edit, apply=partial(self._edited_spec, edit.apply, refusing.pod, nodes))
        elif not isinstance(edit, NodeEdit) or edit.node != refusing.node.name:
            raise BadResult("something other than an edit_pod, or a label_node of the node that it was asked about")
        return dataclasses.replace(edit, summary=one_line(edit.summary), gives_up=one_line(edit.gives_up))

    def _edited_spec(self, apply: Callable[[PodSpec], PodSpec], pod: Pod, nodes: Nodes, spec: PodSpec) -> PodSpec:
        """An edit that fails changes nothing, so the search drops it."""

        def run() -> PodSpec:
            # Through JSON both ways: replicas share their spec, and a struct does not check what it is built from.
            edited = _copied(apply(_copied(spec)))
            check_quantities(edited)
            return edited

        try:
            return self._call("apply", pod, nodes, run)
        except PluginFault:
            return spec


class ScoreAdapter(Adapter, Score):
    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        """A score that fails is left out, and the decision says so, since a preference should keep no pod waiting."""
        nodes = Nodes(cluster, NodeInfos(cluster), rows)
        try:
            scores = self._call("score", pod, nodes, lambda: _checked_scores(self._plugin.score(pod, nodes), len(rows)))
        except PluginFault as fault:
            return Scores(0, 0, f" ({fault.verdict})")
        return None if scores is None else Scores(scores, scores)


def _few(results: object) -> list[object]:
    if results is None:
        return []
    if isinstance(results, Rejection | str) or not isinstance(results, Iterable):
        raise BadResult(f"a {type(results).__name__}, where it should yield its results")
    if len(taken := list(islice(results, MOST_RESULTS + 1))) > MOST_RESULTS:
        raise BadResult(f"more than {MOST_RESULTS} results")
    return taken


def _checked_rejection(rejection: object, size: int) -> tuple[Mask, str, Callable[[int], str]]:
    if not isinstance(rejection, Rejection):
        raise BadResult(f"a {type(rejection).__name__}, where it should yield what `reject` returns")
    nodes, reason = np.array(rejection.nodes), rejection.reason
    if nodes.dtype != bool or nodes.shape not in ((), (size,)):
        raise BadResult(f"{nodes.dtype} in the shape {nodes.shape}, and not a boolean for each of {size} nodes")
    if not (isinstance(reason, str) and reason.strip() and reason.isprintable() and len(reason) <= 200):
        raise BadResult("a reason that is not one line of at most 200 characters")
    return nodes, str(reason), rejection.detail


def _checked_scores(result: Any, size: int) -> Column | None:
    if result is None:
        return None
    scores = np.asarray(result)
    is_numeric = scores.dtype.kind in "iuf" and scores.shape in ((), (size,))
    if not (is_numeric and ((scores >= 0) & (scores <= MAX_SCORE)).all()):
        raise BadResult(f"something other than a number from 0 to {MAX_SCORE} for each of {size} nodes")
    return np.broadcast_to(scores, size).astype(np.int64)


def _copied(spec: object) -> PodSpec:
    if not isinstance(spec, PodSpec):
        raise BadResult(f"a {type(spec).__name__}, and not a PodSpec")
    return msgspec.json.decode(msgspec.json.encode(spec), type=PodSpec)
