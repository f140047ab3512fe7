"""Runs the PostFilter plugins for a refused pod, and answers what they ask of the engine."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.engine.reporting.evidence import Preemption
from scheduler_core.engine.scheduling.cycle import judge, prepare
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.review import Reviewer
from scheduler_core.engine.scheduling.preemption.search import PodsByPriority, VictimSearch, record_of
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.preemption import PostFilterResult, SearchResult, VictimRule
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy


class PreemptionHandle:
    """It changes nothing in the cluster."""

    def __init__(self, verdict: Verdict, policy: Policy, history: EvictionHistory) -> None:
        self.verdict = verdict
        self.hold = history.hold_on(verdict.pod)
        self.row_of_awaited_victims = None if self.hold else history.row_of_awaited_victims(verdict)
        self._policy, self._history, self._profile = policy, history, policy.profile_for(verdict.pod)
        self._judged_at = verdict.cluster.changes.version

    def run_post_filters(self) -> Sliced[PostFilterResult]:
        """Afterwards `verdict` is current."""
        results = []
        for plugin in self._profile.post_filters if self.cluster.nodes.count else ():
            results.append(result := (yield from plugin.post_filter(self.verdict.pod, self)))
            if result.search and result.search.best:
                return result
        yield from self._judge_again()
        remarks = " ".join(dict.fromkeys(result.remark for result in results if result.remark))
        withheld = f"Preemption is {self.hold.message}" if self.hold else " ".join(r.withheld for r in results).strip()
        searched = next((result for result in results if result.search), PostFilterResult())
        return searched._replace(remark=remarks, withheld=withheld)

    @property
    def cluster(self) -> Cluster:
        return self.verdict.cluster

    @property
    def preemptors(self) -> Sequence[Pod]:
        return (self.verdict.pod,)

    @property
    def own_schedulers(self) -> frozenset[str]:
        return self._policy.own_schedulers

    @property
    def shares_cluster(self) -> bool:
        return self._policy.shares_cluster_for(self.verdict.pod)

    def why_not_eligible(self) -> str:
        if self.hold:
            return self.hold.message
        if self.row_of_awaited_victims is not None:
            return "not eligible due to a terminating pod on the nominated node."
        return "paused by an administrator." if self._history.paused else ""

    def schedulers_of_victims(self, rule: VictimRule) -> set[str]:
        return {key[1] for key in self.cluster.placed.index(PodsByPriority) if rule.admits(*key)}

    def find_victims(self, rule: VictimRule, min_percentage: int = 0, min_nodes: int = 1) -> Sliced[SearchResult]:
        review = Reviewer(self.preemptors, self._profile, rule, self.cluster, self._history)
        search = VictimSearch((yield from self._judge_again()), self._profile, review, self._history)
        return (yield from search.run(min_percentage, min_nodes, self._judge_again))

    def _judge_again(self) -> Sliced[Verdict]:
        if self._judged_at != self.cluster.changes.version:
            yield from prepare(self.verdict.pod, self._profile, self.cluster)
            self.verdict = judge(self.verdict.pod, self._profile, self.cluster)
            self._judged_at = self.cluster.changes.version
        return self.verdict


def foretell_preemption(pod: Pod, policy: Policy, cluster: Cluster) -> Preemption | str:
    """Whom a refused pod would evict, if its preemptionPolicy let it. Else why Berth would spare them, or ""."""
    willing = Pod(metadata=pod.metadata, spec=replace(pod.spec, preemption_policy="PreemptLowerPriority"))
    handle = PreemptionHandle(judge(willing, policy.profile_for(pod), cluster), policy, EvictionHistory(cluster))
    result = finish(handle.run_post_filters())
    return (result.search and record_of(result.search, cluster)) or result.withheld
