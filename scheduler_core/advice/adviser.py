"""Says what would end a workload's wait for pods."""

from collections.abc import Collection, Hashable
from functools import cached_property

import msgspec

from scheduler_core.advice.diagnosis.notes import NO_FIX, Notes, notes_on_ignored_gang
from scheduler_core.advice.fixes.candidates import Candidates
from scheduler_core.advice.fixes.fix import Fix, FixWriter
from scheduler_core.advice.fixes.moves import find_moves
from scheduler_core.advice.fixes.owners import Owners
from scheduler_core.advice.fixes.refusals import fixes_for_refusal
from scheduler_core.advice.fixes.search import MOST_FIXES, FixSearch, Found
from scheduler_core.advice.fixes.targets import Targets
from scheduler_core.advice.fixes.trial import Trials
from scheduler_core.advice.moving import Mover
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.signature import pod_signature
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.engine.scheduling.gangs.judging import GangVerdict, beside_those_that_fit, judge_gang
from scheduler_core.engine.scheduling.gangs.trial import Trial
from scheduler_core.framework.fixes.edits import Edits
from scheduler_core.framework.gangs import GangKey
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import (
    WORKLOAD_KINDS,
    StatefulSet,
    Workload,
    WorkloadRef,
    has_template,
    pod_revision,
    workload_of,
)
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.controllers.stateful_sets import ordinals_of
from scheduler_core.simulation.pace import Pace, unhurried
from scheduler_core.simulation.templates import ordinal_of, sample_of


class Advice(msgspec.Struct):
    fixes: list[Fix] = []  # The least disruptive first.
    notes: list[str] = []


class Adviser:
    """Tries edits on the cluster and undoes them, so no other thread may use that cluster.

    Create the adviser before judging any pod there, and create another once the cluster has changed. `cluster_flags`
    are the kubectl flags that name the cluster in commands. `listed` names the kinds of which it holds every object.
    """

    def __init__(
        self,
        cluster: Cluster,
        policy: Policy,
        pace: Pace = unhurried,
        cluster_flags: tuple[str, ...] = (),
        listed: Collection[str] = (),
    ) -> None:
        self._cluster, self._policy, self._pace, self._listed = cluster, policy, pace, listed
        self._targets, self._owners = Targets(cluster), Owners(cluster)
        self.writer = FixWriter(cluster, self._owners, cluster_flags)
        self.notes = Notes(cluster, policy)
        self._advice: dict[Hashable, tuple[list[tuple[Found, list[str]]], list[str]]] = {}
        self._gangs: dict[GangKey, GangVerdict | None] = {}
        self._found: dict[Hashable, list[Found]] = {}

    def advise(self, pod: Pod, template: bool = False) -> Advice:
        """A pod that fits, with its gang, gets no fix. With `template`, the pod only stands for its workload."""
        if not template and self._awaits_victims(pod):  # A fix would replace a pod that is about to be placed.
            return Advice([], self.notes.on(pod, self._failures(pod)))
        key = pod_signature(pod, self._cluster), template
        if key not in self._advice:
            self._advice[key] = self._work_out(pod, template)
        fixes, notes = self._advice[key]
        return Advice(
            [self.writer.describe(fix.plan, on, pod, template, fix.outcome) for fix, on in fixes],
            [
                *notes_on_ignored_gang(pod, self._cluster, self._policy),
                *notes,
                *self._policy.extenders_not_asked([pod]),
            ],
        )

    def advise_workload(self, ref: WorkloadRef) -> list[Fix]:
        """For a workload whose pods the API server refuses, so that it has no pending pod to ask about."""
        kind = WORKLOAD_KINDS.get(ref.kind)
        workload: Workload | None = self._cluster.store[kind].get(ref.key) if kind else None
        if workload is None or not has_template(workload):
            return []
        ordinals = ordinals_of(workload) if isinstance(workload, StatefulSet) else range(1)
        sample = sample_of(workload, workload.name, ordinals.start)[0]
        if isinstance(workload, StatefulSet) and (owner := self._owners.of(sample)):
            missing = set(ordinals) - set(map(ordinal_of, owner.pods))
            sample = sample_of(workload, workload.name, min(missing, default=ordinals.start))[0]
        found = fixes_for_refusal(sample, self._cluster, self._owners, self._trials(sample, True), self._listed)
        return [self.writer.describe(plan, list(outcome.nodes), sample, True, outcome) for plan, outcome in found]

    def cluster_changes(self, pod: Pod) -> list[Edits]:
        """Plans that change only nodes, and let the pod fit as it is."""
        failed, plans = self._failures(pod), dict[Edits, None]()
        for plan in self._candidates(pod, nodes_only=True).plans(failed) if failed else ():
            plans[plan] = None
            if len(plans) == MOST_FIXES:
                break
        return list(plans)

    @cached_property
    def refused_pods(self) -> list[list[Pod]]:
        """The pending pods that no node takes, with those that no rule tells apart in one list."""
        cluster, kinds = self._cluster, dict[Hashable, list[Pod]]()
        for pod in cluster.pending_pods():
            if not (pod.spec.scheduling_gates or pod.uid in cluster.nominated):
                kinds.setdefault(pod_signature(pod, cluster), []).append(pod)
        return [pods for pods in kinds.values() if self._failures(pods[0]) is not None]

    def _work_out(self, pod: Pod, template: bool) -> tuple[list[tuple[Found, list[str]]], list[str]]:
        if unsupported := pod.shape.unsupported:
            return [], [f"Not evaluated: {path} {problem}." for path, problem in unsupported.items()]
        failed, gang = self._failures(pod), None if template else self._waiting_gang(pod)
        if gang and gang.trial and gang.trial.blocked:
            return self._for_gang(pod, failed, gang.gang.key, gang.trial, gang.trial.blocked.pod)
        if failed is None:
            return [], self.notes.on(pod, None)
        notes, candidates = self.notes.on(pod, failed), self._candidates(pod)
        # The pods of a StatefulSet or DaemonSet each have their own claims or node, and yet share their fixes.
        ref = workload_of(pod)
        shares = ref and ref.kind in ("StatefulSet", "DaemonSet")
        key = (ref, pod_revision(pod), tuple(pod.requests.items()), template) if shares else object()
        if key not in self._found:
            search = FixSearch(candidates, self._trials(pod, template), self._cluster.nodes.count)
            self._found[key] = search.fixes(failed, () if template else self._moves(pod))
        fixes = [(fix, candidates.fitting(fix.plan) or list(fix.outcome.nodes)) for fix in self._found[key]]
        return fixes, notes if fixes or notes else [NO_FIX]

    def _awaits_victims(self, pod: Pod) -> bool:
        node = self._cluster.nominated.get(pod.uid)
        placed = (placement.pod for placement in self._cluster.placed.by_uid.values()) if node else ()
        return any(other.deleting and other.spec.node_name == node for other in placed)

    def _waiting_gang(self, pod: Pod) -> GangVerdict | None:
        gang = self._policy.gang_of(pod, self._cluster)
        if gang is None or pod.uid not in gang.members.waiting:
            return None
        if gang.key not in self._gangs:
            self._gangs[gang.key] = judge_gang(pod, self._policy, self._cluster)
        return self._gangs[gang.key]

    def _for_gang(
        self, pod: Pod, failed: list[FailedFilter] | None, gang: GangKey, trial: Trial, blocked: Pod
    ) -> tuple[list[tuple[Found, list[str]]], list[str]]:
        """Each fix is played on all waiting members, so it is offered only if the whole minimum then fits."""
        notes, key = self.notes.on(pod, failed), (gang, workload_of(pod) or pod.uid, pod.shape)
        if key not in self._found:
            candidates = self._candidates(pod)
            if failed is None:
                with beside_those_that_fit(trial, self._policy, self._cluster):
                    candidates.extend_for_gang(blocked)
            # A move's command waits for its pod to be placed, which no member is before the last move.
            moves = moves if len(moves := self._moves(pod)) == 1 else ()
            search = FixSearch(candidates, self._trials(pod, False), self._cluster.nodes.count)
            self._found[key] = search.fixes(failed or [], moves)
        fixes = [(fix, list(fix.outcome.nodes)) for fix in self._found[key]]
        return fixes, notes if fixes or notes else [NO_FIX]

    def _failures(self, pod: Pod) -> list[FailedFilter] | None:
        self._pace("Judging pending pods", 0)
        failed, feasible = run_filters(pod, self._policy.profile_for(pod), self._cluster)
        return None if feasible.any() else failed

    def _candidates(self, pod: Pod, nodes_only: bool = False) -> Candidates:
        profile, owner = self._policy.profile_for(pod), self._owners.of(pod)
        return Candidates(pod, owner, profile, self._cluster, self._targets, self._pace, nodes_only)

    def _trials(self, pod: Pod, template: bool) -> Trials:
        cluster, policy = self._cluster, self._policy
        return Trials(pod, template, cluster, policy, self._owners, self._pace, self._listed, self.refused_pods)

    def _moves(self, pod: Pod) -> Edits:
        if pod.uid not in self._cluster.pods:  # It runs, and is only judged as if it did not.
            return ()
        owner = self._owners.of(pod)
        waiting = [one for one in owner.pods if one.pending and not one.spec.scheduling_gates] if owner else [pod]
        return find_moves(Mover(self._cluster, self._policy, self._pace), waiting)
