"""Runs the PostFilter plugins for a refused pod, and answers what they ask of the engine."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import ChangeOnNode
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.engine.reporting.evidence import Preemption
from scheduler_core.engine.scheduling.cycle import judge, prepare, run_filters
from scheduler_core.engine.scheduling.failed_filters import refused_by_spanning_rules
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.limits import victims_for_limits, without
from scheduler_core.engine.scheduling.preemption.review import Reviewer
from scheduler_core.engine.scheduling.preemption.search import (
    MOST_TRIED,
    TRIAL_WORK,
    PodsByPriority,
    VictimSearch,
    record_of,
)
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.hooks import QueueSort
from scheduler_core.framework.preemption import Lack, PostFilterResult, SearchResult, VictimRule, importance
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy
from scheduler_core.policy.profile import Profile


class PreemptionHandle:
    """It changes nothing in the cluster."""

    def __init__(self, verdict: Verdict, policy: Policy, history: EvictionHistory) -> None:
        self.verdict = verdict
        self.rows: dict[str, int] = {}  # By UID, where the latest search that succeeded puts each member of a gang.
        self.hold = history.hold_on(verdict.pod)
        self.row_of_awaited_victims = None if self.hold else history.row_of_awaited_victims(verdict)
        self._policy, self._history, self._profile = policy, history, policy.profile_for(verdict.pod)
        self._judged_at = verdict.cluster.changes.version
        self._searches: list[tuple[SearchResult, VictimSearch]] = []

    def run_post_filters(self) -> Sliced[PostFilterResult]:
        """Afterwards `verdict` is current."""
        results = []
        for plugin in self._profile.post_filters if self.cluster.nodes.count else ():
            results.append(result := (yield from plugin.post_filter(self.verdict.pod, self)))
            if result.writes or (result.search and result.search.best):
                return result
        yield from self._judge_again()
        remarks = " ".join(dict.fromkeys(result.remark for result in results if result.remark))
        withheld = f"Preemption is {self.hold.message}" if self.hold else " ".join(r.withheld for r in results).strip()
        searches = [result.search for result in results if result.search]
        rule = next((result.rule for result in results if result.rule), None)
        return PostFilterResult(remarks, self._combined(searches) if searches else None, rule, withheld=withheld)

    def _combined(self, failed: list[SearchResult]) -> SearchResult:
        """Says when any of these searches could find victims after all."""
        triggers = [trigger for each in failed for trigger in each.retry_on]
        # Freed room does not wake a pod that outranks the leaver, though it may have been unable to evict it.
        spared = filter(None, map(self.cluster.placed.by_uid.get, self._history.spared()))
        triggers += [ChangeOnNode(placement.row) for placement in spared]
        # The pod is not parked yet, so no change that came after a search and during later work will wake it.
        outdated = any(result is each and search.is_outdated for result, search in self._searches for each in failed)
        retry_at = self.cluster.now if outdated else min(each.retry_at for each in failed)
        return SearchResult(None, "", 0, tuple(triggers), retry_at)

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

    @property
    def pod_faults(self) -> set[str]:
        return {failure.rejection.code for failure in self.verdict.failed if failure.rejection.whole_pod}

    def refused_only_for(self, reason: str) -> Mask:
        nodes = self.cluster.nodes.present
        for failure in self.verdict.failed:
            if failure.rejection.reason != reason:
                nodes = nodes & ~failure.nodes
        return nodes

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
        if self._follows_other_preemptors():
            result = yield from self._search_with_nominees_as_bound(review, min_percentage, min_nodes)
            if result.best:
                return result
        search = VictimSearch((yield from self._judge_again()), self._profile, review, self._history)
        result = yield from search.run(min_percentage, min_nodes, self._judge_again)
        self._searches.append((result, search))
        return result

    def free_row_once_nominees_are_bound(self) -> int | None:
        """Where the pod will need no victim, once the pods that preempted before it have been bound."""
        if not self._follows_other_preemptors():
            return None
        return judge(self.verdict.pod, self._profile.with_nominees_as_bound, self.cluster).chosen_row

    def _search_with_nominees_as_bound(
        self, review: Reviewer, min_percentage: int, min_nodes: int
    ) -> Sliced[SearchResult]:
        """kube-scheduler counts a nominated pod only on its own node, so replicas crowd into one zone and evict twice.

        Nodes that the spread allows already go first, since there the pod waits for no other pod's victims.
        """
        profile = self._profile.with_nominees_as_bound

        def judge_again() -> Sliced[Verdict]:
            as_it_stands = yield from self._judge_again()
            return as_it_stands if as_it_stands.fits else (yield from self._judge_under(profile))

        for is_allowed_already in (True, False):
            search = VictimSearch((yield from judge_again()), profile, review.under(profile), self._history)
            refused = refused_by_spanning_rules(self.verdict.failed, self.cluster)
            search.among(~refused if is_allowed_already else refused)
            if (result := (yield from search.run(min_percentage, min_nodes, judge_again))).best:
                break
        return result

    def _follows_other_preemptors(self) -> bool:
        """Whether the pod's spread or affinity counts nominated pods, while this scheduler is making room for some."""
        return (
            self._profile.candidate_review is None
            and not self._history.nominated_at.keys().isdisjoint(self.cluster.nominator.by_uid.keys())
            and self.verdict.infos.has_counted_nominees
        )

    def find_victims_under_limits(self, rule: VictimRule, lacks: Sequence[Lack]) -> Sliced[SearchResult]:
        began = self.cluster.changes.version
        result = yield from self._search_under_limits(rule, lacks)
        # The pod is not parked yet, so room that came free between two slices will not wake it.
        missed = result.best is None and self.cluster.changes.may_have_freed_room(began)
        return result._replace(retry_at=self.cluster.now) if missed else result

    def _search_under_limits(self, rule: VictimRule, lacks: Sequence[Lack]) -> Sliced[SearchResult]:
        cluster, history = self.cluster, self._history
        review = Reviewer(self.preemptors, self._profile, rule, cluster, history)
        nominated = filter(None, (cluster.nominator.by_uid.get(pod.uid) for pod in self.preemptors))
        rows = {row for _, row in nominated}
        awaited = [pod for row in rows for pod in cluster.placed.by_row[row].values() if history.is_victim(pod)]
        first = yield from victims_for_limits(lacks, review, history, cluster)
        if first:
            room = yield from without([*first, *awaited], cluster, self._find_room(review, self._policy))
            if room is None:  # Those victims may be on the wrong nodes, and all that a guarantee lets go.
                first, lifted = [], without_limits(self._policy)
                unlimited = Reviewer(self.preemptors, lifted.profile_for(self.verdict.pod), rule, cluster, history)
                room = yield from without(awaited, cluster, self._find_room(unlimited, lifted))
            if room is None:
                return SearchResult(None, "no eviction would make room under the limit.")
            seats, more = room
            # The victims on the unit's own nodes free a part of the limit too, so others may not be needed.
            local = [
                *(pod for pod in first if any(pod.uid in cluster.placed.by_row[row] for row in seats.values())),
                *more,
            ]
            victims = (
                (yield from victims_for_limits(lacks, review, history, cluster, local)) if more or not first else first
            )

            def is_enough(victims: list[Pod]) -> bool:
                return review.review(victims) == victims and self._fits_without([*victims, *awaited], seats)

            for pod in sorted(local, key=importance) if more and victims and len(victims) <= MOST_TRIED else ():
                rest = [each for each in victims or () if each is not pod]
                victims = rest if rest and is_enough(rest) else victims
                yield TRIAL_WORK * (len(rest) + len(seats))
            yield from self._judge_again()
            for chosen in filter(None, (victims, [*first, *more])):
                if is_enough(chosen):
                    self.rows = seats
                    best = review.candidate(next(iter(seats.values())), chosen)
                    return SearchResult(best, "it has room once the victims have freed enough of the limit", 1)
        return SearchResult(None, "no eviction would free enough of the limit.")

    def _find_room(self, review: Reviewer, policy: Policy) -> Sliced[tuple[dict[str, int], list[Pod]] | None]:
        """Each preemptor's row by its UID, and the victims, of which there may be none."""
        pod, profile = self.verdict.pod, policy.profile_for(self.verdict.pod)
        judge_anew = partial(self._judge_under, profile)
        verdict = yield from judge_anew()
        if verdict.chosen_row is not None:
            return {pod.uid: verdict.chosen_row}, []
        best = (yield from VictimSearch(verdict, profile, review, self._history).run(0, 1, judge_anew)).best
        return ({pod.uid: best.row}, best.victims) if best else None

    def _fits_without(self, victims: list[Pod], seats: dict[str, int]) -> bool:
        cluster = self.cluster
        if not all(victim.uid in cluster.placed.by_uid for victim in victims):
            return False
        with cluster.transaction():
            for victim in victims:
                cluster.remove(victim)
            for uid, row in seats.items():
                profile = self._policy.profile_for(pod := cluster.pods[uid])
                if not run_filters(pod, profile, cluster, among=cluster.nodes.at_rows([row]))[1][row]:
                    return False
                reserve(pod, row, profile, cluster)
        return True

    def _judge_again(self) -> Sliced[Verdict]:
        if self._judged_at != self.cluster.changes.version:
            self.verdict = yield from self._judge_under(self._profile)
            self._judged_at = self.cluster.changes.version
        return self.verdict

    def _judge_under(self, profile: Profile) -> Sliced[Verdict]:
        yield from prepare(self.verdict.pod, profile, self.cluster)
        return judge(self.verdict.pod, profile, self.cluster)


def without_limits(policy: Policy) -> Policy:
    """Limits are the pre-filter of the plugin that keeps the queues."""
    profiles = {
        name: dataclasses.replace(each, pre_filters=[one for one in each.pre_filters if not isinstance(one, QueueSort)])
        for name, each in policy.profiles.items()
    }
    return dataclasses.replace(policy, profiles=profiles)


def foretell_preemption(pod: Pod, policy: Policy, cluster: Cluster) -> Preemption | str:
    """Whom a refused pod would evict, if its preemptionPolicy let it. Else why Berth would spare them, or ""."""
    willing = Pod(metadata=pod.metadata, spec=replace(pod.spec, preemption_policy="PreemptLowerPriority"))
    handle = PreemptionHandle(judge(willing, policy.profile_for(pod), cluster), policy, EvictionHistory(cluster))
    result = finish(handle.run_post_filters())
    return (result.search and record_of(result.search, cluster)) or result.withheld
