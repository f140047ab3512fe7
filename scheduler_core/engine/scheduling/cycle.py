"""Judges one pod against every node: PreFilter, Filter and Score."""

from collections.abc import Iterator

from scheduler_core.cluster.arrays import Mask, any_node
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import Sliced
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.profile import Profile


def prepare(pod: Pod, profile: Profile, cluster: Cluster) -> Sliced[None]:
    """Does in slices the work that would make the next `judge` long. For most pods there is none."""
    if not pod.shape.unsupported:
        for plugin in profile.hooks_for(pod.shape).preparing:
            if (work := plugin.prepare(pod, cluster)) is not None:
                yield from work


def judge(pod: Pod, profile: Profile, cluster: Cluster, among: Mask | None = None) -> Verdict:
    """Changes nothing. The verdict reads the live cluster, so use it before the cluster changes."""
    infos = NodeInfos(cluster, pod, None, profile.nominees_as_bound)
    failed, feasible = run_filters(pod, profile, cluster, infos, among)
    rows, scored = cluster.nodes.rows if feasible is cluster.nodes.present else feasible.nonzero()[0], []
    if len(rows):
        for plugin, weight in profile.scorers:
            if (scores := plugin.score(pod, cluster, rows)) is not None:
                scored.append((plugin.name + scores.remark, weight, scores.raw, scores.normalised))
    return Verdict(pod, cluster, infos, failed, feasible, rows, scored)


def run_filters(
    pod: Pod, profile: Profile, cluster: Cluster, infos: NodeInfos | None = None, among: Mask | None = None
) -> tuple[list[FailedFilter], Mask]:
    """Every failed rule, and the nodes that are left."""
    infos = infos or NodeInfos(cluster, pod, None, profile.nominees_as_bound)
    feasible = among = cluster.nodes.present if among is None else among & cluster.nodes.present
    failed: list[FailedFilter] = []
    left_by_pre_filter, hooks = {}, profile.hooks_for(pod.shape)
    for plugin in hooks.pre_filters:
        for rejection in plugin.pre_filter(pod, cluster):
            nodes = rejection.nodes & among
            if rejection.whole_pod and any(rejection.reason == known.rejection.reason for known in failed):
                continue
            if rejection.whole_pod or any_node(nodes):
                failed.append(FailedFilter(plugin, rejection, nodes, from_pre_filter=True))
                feasible = feasible & ~nodes
                left_by_pre_filter[plugin] = among & ~nodes  # Its filter would only say the same of the others again.
        if failed and pod.shape.unsupported:
            return failed, feasible  # No other verdict on such a pod could be trusted, or be sure to end soon.
    for plugin in hooks.filters:
        for rejection in plugin.filter(pod, cluster, infos):
            nodes = rejection.nodes & left_by_pre_filter.get(plugin, among)
            if any_node(nodes):
                failed.append(FailedFilter(plugin, rejection, nodes))
                feasible = feasible & ~nodes
    return failed, feasible


def run_counting_filters(pod: Pod, profile: Profile, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
    """All that can refuse a node which passed every filter, and has only had pods added since."""
    for plugin in profile.hooks_for(pod.shape).filters:
        if plugin.counts_pods:
            yield from plugin.filter(pod, cluster, infos)
