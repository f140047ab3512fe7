import dataclasses
from collections.abc import Callable, Iterator
from functools import cache

from msgspec.structs import replace

from scheduler_core.cluster.arrays import Column, Rows, any_node
from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.managed import is_control_plane, is_managed_taint, is_role_label
from scheduler_core.cluster.matching import tainted_against, untolerated
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes import node_edits
from scheduler_core.framework.fixes.edits import Choice, Cost, PodEdit, RefusingNode
from scheduler_core.framework.fixes.labels import is_for_the_control_plane
from scheduler_core.framework.fixes.platforms import ARCH_LABELS
from scheduler_core.framework.hooks import Filter, Score
from scheduler_core.framework.results import MAX_SCORE, Rejection, Scores, Topic, share_of_best
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.taints import CORDON, Taint, Toleration


class TaintToleration(Filter, Score):
    """Keeps pods off nodes whose taints they do not tolerate, and prefers the fewest PreferNoSchedule taints."""

    retry_on = (ChangeKind.NODE_SPEC,)
    topic = Topic.ADMITTING

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        nodes, tolerations = cluster.nodes, pod.spec.tolerations
        if not any_node(tainted := tainted_against(nodes, tolerations)):
            return

        def detail(row: int) -> str:
            return "does not tolerate " + ", ".join(
                map(str, untolerated(nodes[row].spec.taints, tolerations, hard=True))
            )

        older_reason = None
        if not cluster.release.hides_taints:
            older_reason = nodes.memo(("taint reasons", tolerations), lambda: _naming_first_taint(nodes, tolerations))
        yield Rejection(
            tainted,
            "node(s) had untolerated taint(s)",
            detail,
            code=Code.TAINT,
            older_reason=older_reason,
        )

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        pod, node = refusing.pod, refusing.node
        for taint in untolerated(node.spec.taints, pod.spec.tolerations, hard=True):
            if is_role_label(taint.key) and is_for_the_control_plane(pod):
                yield [(_tolerate_role(taint),)]
            elif is_control_plane(node):
                yield []
            elif taint == CORDON and node.spec.unschedulable:
                yield [(node_edits.uncordon(node.name),)]
            elif is_managed_taint(taint):
                yield []
            else:
                yield [(_tolerate(taint),), (node_edits.untaint(node.name, taint),)]

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores:
        nodes, tolerations = cluster.nodes, pod.spec.tolerations

        def count_soft_taints() -> Column | None:
            counts = nodes.taints.measure(lambda taints: len(untolerated(taints, tolerations, hard=False)))
            return counts if counts.any() else None

        counts = nodes.memo(("soft taints", tolerations), count_soft_taints)
        if counts is None:
            return Scores(0, MAX_SCORE)
        raw = counts[rows]
        return Scores(raw, MAX_SCORE - share_of_best(raw))


def _naming_first_taint(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Callable[[int], str]:
    @cache
    def reason(row: int) -> str:
        taint = untolerated(nodes[row].spec.taints, tolerations, hard=True)[0]
        return f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}"

    return reason


def _tolerate(taint: Taint) -> PodEdit:
    toleration = Toleration(key=taint.key, operator="Equal", value=taint.value, effect=taint.effect)
    is_arch = taint.key in ARCH_LABELS
    return PodEdit(
        slot=("tolerate", taint),
        cost=Cost.OTHER_ARCHITECTURE if is_arch else Cost.TOLERATE,
        summary=f"tolerate the taint {taint}",
        gives_up=f"The pod's images must support {taint.value}."
        if is_arch
        else f"The pod takes room on nodes that {taint.key} sets aside for others.",
        apply=lambda spec: replace(spec, tolerations=(*spec.tolerations, toleration)),
    )


def _tolerate_role(taint: Taint) -> PodEdit:
    gives_up = "The pod takes room on the control plane, which it already selects or tolerates under another name."
    return dataclasses.replace(_tolerate(taint), cost=Cost.TYPO, gives_up=gives_up)
