from typing import Annotated

import msgspec

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import Sliced
from scheduler_core.framework.arguments import Count, Percent, Settings
from scheduler_core.framework.hooks import PostFilter
from scheduler_core.framework.preemption import Candidate, Handle, PostFilterResult, VictimRule
from scheduler_core.objects.pod import Pod


class DefaultPreemption(PostFilter):
    """Evicts the fewest and least important pods of lower priority, where that makes room for one that fits nowhere."""

    points = ("preEnqueue",)  # kube-scheduler's has this point too, so its configurations may name it.

    class Args(Settings):
        min_candidate_nodes_percentage: Annotated[
            Percent, msgspec.Meta(description="Compare at least this share of the nodes where eviction could help.")
        ] = 10
        min_candidate_nodes_absolute: Annotated[
            Count, msgspec.Meta(description="Compare at least this many of them.")
        ] = 100
        own_pods_only: Annotated[
            bool | None,
            msgspec.Meta(
                description="Evict no other scheduler's pods. By default yes, unless Berth replaces kube-scheduler."
            ),
        ] = None

        def __post_init__(self) -> None:
            if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
                raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")

    args: Args

    def post_filter(self, pod: Pod, handle: Handle) -> Sliced[PostFilterResult]:
        if pod.spec.preemption_policy == "Never":
            return PostFilterResult("preemption: not eligible due to preemptionPolicy=Never.")
        if why := handle.why_not_eligible():
            return PostFilterResult(f"preemption: {why}")
        args = self.args
        rule = VictimRule(pod.priority, self.schedulers_to_evict(handle))
        search = yield from handle.find_victims(
            rule, args.min_candidate_nodes_percentage, args.min_candidate_nodes_absolute
        )
        if search.best:
            remark = _placement_found(search.best, handle.cluster) if handle.cluster.release.reports_preemption else ""
            return PostFilterResult(remark, search, rule, right=f"its priority of {pod.priority} is higher")
        withheld = ""
        if rule.schedulers is not None and (others := (yield from self._schedulers_in_the_way(pod, handle))):
            withheld = f"Evicting pods of {others} would make room, but Berth evicts only its own (ownPodsOnly)."
        return PostFilterResult(f"preemption: {search.why} {withheld}".rstrip(), search, rule, withheld=withheld)

    def schedulers_to_evict(self, handle: Handle) -> frozenset[str] | None:
        """The schedulers whose pods may be victims, or None for all schedulers."""
        own_pods_only = handle.shares_cluster if self.args.own_pods_only is None else self.args.own_pods_only
        return handle.own_schedulers if own_pods_only else None

    def _schedulers_in_the_way(self, pod: Pod, handle: Handle) -> Sliced[str]:
        anyone = VictimRule(pod.priority)
        if not handle.schedulers_of_victims(anyone) - handle.own_schedulers:
            return ""
        best = (yield from handle.find_victims(anyone)).best
        names = {victim.spec.scheduler_name for victim in best.victims} if best else set()
        return " and ".join(sorted(names - handle.own_schedulers))


def _placement_found(best: Candidate, cluster: Cluster) -> str:
    node = cluster.nodes.names[best.row]
    return f"preemption: found a potential placement for pod on node {node}, preempting {len(best.victims)} victims"
