"""Finds the node where evicting the fewest and least important pods makes room. It evicts nothing itself."""

import heapq
import zlib
from collections import Counter, deque
from collections.abc import Callable
from math import inf
from operator import attrgetter
from typing import Self

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import Change, ChangeKind, PodChange
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.counts import PodIndex
from scheduler_core.cluster.signature import pod_signature
from scheduler_core.cluster.slices import COLUMN_WORK, CYCLE_WORK, SLICE, Sliced
from scheduler_core.engine.reporting.evidence import Preemption, Victim
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.failed_filters import FailedFilter, first_failures, histogram
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory, FailedSearch
from scheduler_core.engine.scheduling.preemption.known_victims import SharedDryRuns
from scheduler_core.engine.scheduling.preemption.review import Reviewer
from scheduler_core.engine.scheduling.retry import triggers_of
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.preemption import Candidate, CandidateReview, SearchResult, VictimRule
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import PODS
from scheduler_core.policy.profile import Profile

MOST_PODS_IN_A_DRY_RUN = 10_000
FEWEST_NODES_IN_A_DRY_RUN = 50
MOST_REPEATS = 3  # Of one node's dry run, where the node keeps changing under it.
MOST_CHECK_WORK = 5 * SLICE  # A failed search that would cost more than this to check is made anew.
TRIAL_WORK = 50  # To take one pod out of the cache and put it back.
MOST_TRIED = 100  # Of more victims than this, as of a large gang, a trial takes out only the candidate node's own.
VETOED = "node(s) had only victims that a plugin protects"


class PodsByPriority(PodIndex[tuple[int, str]]):
    """By priority and scheduler, which tells without a look at any pod where there are none to evict."""

    @staticmethod
    def keys_of(pod: Pod) -> tuple[tuple[int, str]]:
        return ((pod.spec.priority, pod.spec.scheduler_name),)


def nodes_with_victims(rule: VictimRule, cluster: Cluster) -> Mask:
    mask, index = cluster.nodes.none(), cluster.placed.index(PodsByPriority)
    for key in index:
        if rule.admits(*key):
            if len(rows := index.by_row(key)) < COLUMN_WORK:
                mask[list(rows)] = True
            else:
                mask |= index.column(key) > 0
    return mask


class VictimSearch:
    def __init__(self, verdict: Verdict, profile: Profile, reviewer: Reviewer, history: EvictionHistory) -> None:
        cluster = self._cluster = verdict.cluster
        self._pod, self._profile, self._rule, self._history = verdict.pod, profile, reviewer.rule, history
        self._reviewer, self._spared, self._may_evict = reviewer, reviewer.spared, reviewer.may_evict
        self._began = cluster.changes.version
        self._total = cluster.nodes.count
        worth_trying = cluster.nodes.present & ~verdict.unresolvable
        self._worth_trying = int(np.count_nonzero(worth_trying))
        self._with_victims = (
            worth_trying & nodes_with_victims(self._rule, cluster) if self._worth_trying else worth_trying
        )
        self._verdict = verdict
        self._found: dict[int, tuple[Candidate, int]] = {}  # By row, with the version of the cluster that it holds for.
        self._reasons: dict[int, list[str]] = {}  # By row, why eviction would not be enough.
        self._failed: list[FailedFilter] = []
        self._runs: Counter[int] = Counter()
        self._in_doubt = False  # Whether some node changed too often to be judged.
        self._fits_by_now = False  # Whether room came free meanwhile, so that no victim is needed.
        self._failure: FailedSearch | None = None

    def run(
        self, min_percentage: int, min_nodes: int, judge_again: Callable[[], Sliced[Verdict]]
    ) -> Sliced[SearchResult]:
        """`judge_again` gives the pod's verdict in the cluster as it is then."""
        if not np.count_nonzero(self._with_victims):
            return SearchResult(None, self._why_not())
        signature = pod_signature(self._pod, self._cluster), self._profile, self._rule, frozenset(self._spared)
        key = signature, self._total, self._worth_trying, np.packbits(self._with_victims).tobytes()
        known: FailedSearch | None = self._history.failed_searches.values.get(key)
        if known and self._still_fails(known, exactly=True):
            known.version, self._failure = self._cluster.changes.version, known
            return known.result

        shared, enough = self._shared_dry_runs(), max(self._worth_trying * min_percentage // 100, min_nodes, 1)
        yield 0  # Ordinary pods may go first.
        yield from self._find_candidates(self._in_search_order(), enough, shared)
        result = yield from self._best_that_holds(judge_again)
        is_told_why = not (self._fits_by_now or self._profile.nominees_as_bound)  # Else no message comes of it.
        if result is None and shared and shared.skipped and is_told_why:
            yield from self._find_candidates(shared.skipped, enough)
            result = yield from self._best_that_holds(judge_again)
        if result:
            return result
        failed = [*self._verdict.failed, *self._failed]
        lacks_room = any(failure.rejection.lacks for failure in self._failed)
        retry_at = min(self._spared.values(), default=inf)
        result = SearchResult(None, self._why_not(), 0, tuple(triggers_of(self._failed)), retry_at)
        failure = self._failure = FailedSearch(result, frozenset(triggers_of(failed)), lacks_room, self._began)
        if self._in_doubt or self._fits_by_now or not self._still_fails(failure, exactly=False):
            return result._replace(retry_at=self._cluster.now)
        rests_on_more_than_triggers = (
            self._rule.only or self._reviewer.has_vetoed or self._history.on_trial or self._profile.nominees_as_bound
        )
        if not rests_on_more_than_triggers:
            self._history.failed_searches.put(key, failure)
        return result

    @property
    def is_outdated(self) -> bool:
        """Whether it found no victims, and the cluster has since changed so that it might."""
        return self._failure is not None and not self._still_fails(self._failure, exactly=False)

    def among(self, nodes: Mask) -> Self:
        self._with_victims = self._with_victims & nodes
        return self

    def candidates(self, enough: int) -> Sliced[list[Candidate]]:
        """For a caller that needs many nodes, and checks each itself."""
        if np.count_nonzero(self._with_victims):
            yield from self._find_candidates(self._in_search_order(), enough)
        return [candidate for candidate, _ in self._found.values()]

    def _shared_dry_runs(self) -> SharedDryRuns | None:
        """None where more than priorities decide who may be evicted."""
        pod, history = self._pod, self._history
        if self._rule.only or self._spared or history.on_trial or self._profile.candidate_review:
            return None
        kind = self._profile, self._rule, frozenset(pod.requests.items()), history.budgets.selectors_version
        return SharedDryRuns(self._verdict, history.known_victims.of(kind), history.budgets)

    def _in_search_order(self) -> list[int]:
        """Like kube-scheduler, a search starts anywhere."""
        rows: list[int] = self._with_victims.nonzero()[0].tolist()
        start = zlib.crc32(self._pod.key.encode()) % len(rows)
        return rows[start:] + rows[:start]

    def _find_candidates(self, in_order: list[int], enough: int, shared: SharedDryRuns | None = None) -> Sliced[None]:
        """Stops once it has enough, of which one breaks no budget."""
        rows, tried = deque(in_order), 0
        while rows and (len(self._found) < enough or all(each.broken_budgets for each, _ in self._found.values())):
            # Where few nodes turn out to be good candidates, each dry run takes more nodes than the last.
            useless = tried - len(self._found) if len(self._found) < enough else 4 * tried
            wanted = max(enough - len(self._found), FEWEST_NODES_IN_A_DRY_RUN, useless)
            batch, pods, pods_on = list[int](), 0, self._cluster.usage.requested(PODS)
            while rows and len(batch) < wanted and pods < MOST_PODS_IN_A_DRY_RUN:
                batch.append(rows.popleft())
                pods += pods_on.item(batch[-1])
            tried += len(batch)
            yield from self._dry_run(batch, shared)

    def _review_candidates(self, review: CandidateReview) -> Sliced[None]:
        def remake(row: int, victims: list[Pod]) -> Candidate | None:
            reviewed = self._reviewer.review(victims) if all(map(self._may_evict, victims)) else None
            return self._reviewer.candidate(row, reviewed) if reviewed else None

        kept, reason = yield from review([candidate for candidate, _ in self._found.values()], remake)
        self._reasons |= {row: [reason] for row in self._found}
        self._found = {each.row: (each, self._found[each.row][1]) for each in kept}
        for row in self._found:
            self._runs[row] = MOST_REPEATS + 1  # Another dry run would replace the victims that were agreed on.

    def _dry_run(self, rows: list[int], shared: SharedDryRuns | None = None) -> Sliced[None]:
        """Repeats it for the nodes that change meanwhile."""
        cluster, measures = self._cluster, self._verdict.infos.measures
        while rows:
            version = cluster.changes.version
            candidates, failed = yield from self._reviewer.dry_run(self._pod, measures, rows, shared=shared)
            for row in rows:
                self._found.pop(row, None)
                self._reasons.pop(row, None)
            self._runs.update(rows)
            position = {row: index for index, row in enumerate(rows)}  # Of equal candidates, the first wins.
            candidates.sort(key=lambda candidate: position[candidate.row])
            self._found |= {candidate.row: (candidate, version) for candidate in candidates}
            self._note(failed)
            self._reasons |= {row: [VETOED] for row in self._reviewer.vetoed_rows.intersection(rows)}
            yield len(rows)
            changed, shared = self._changed_since(version, rows), None
            rows = [row for row in changed if self._runs[row] <= MOST_REPEATS]
            self._in_doubt |= len(rows) < len(changed)

    def _note(self, failed: list[FailedFilter]) -> None:
        self._failed += failed
        for failure, nodes in first_failures(failed):
            older_reason = failure.rejection.older_reason
            for row in nodes.nonzero()[0].tolist():
                reasons = self._reasons.setdefault(row, [])
                if (reason := older_reason(row) if older_reason else failure.rejection.reason) not in reasons:
                    reasons.append(reason)

    def _changed_since(self, version: int, rows: list[int]) -> list[int]:
        if (changes := self._cluster.changes.since(version)) is None:
            return rows
        changed = {change.row for change in changes}
        return [row for row in rows if row in changed] if changed else []

    def _best_that_holds(self, judge_again: Callable[[], Sliced[Verdict]]) -> Sliced[SearchResult | None]:
        """There is no yield between the last check of a candidate and the return."""
        if self._found and (review := self._profile.candidate_review):
            yield from self._review_candidates(review)
        while self._found:
            best, why = _choose([candidate for candidate, _ in self._found.values()])
            yield len(self._found) + CYCLE_WORK + TRIAL_WORK * min(len(best.victims), MOST_TRIED)  # With its check.
            if (yield from judge_again()).fits:
                self._fits_by_now = True
                return None
            if self._changed_since(self._found[best.row][1], [best.row]) and self._runs[best.row] <= MOST_REPEATS:
                yield from self._dry_run([best.row])
            elif self._makes_room(best):
                return SearchResult(best, why, len(self._found))
            else:
                del self._found[best.row]
        return None

    def _makes_room(self, candidate: Candidate) -> bool:
        """Tries the evictions on the cache itself, so that nobody is evicted on the word of an outdated count."""
        cluster = self._cluster
        reviewed = self._reviewer.review(candidate.victims)
        all_placed = all(victim.uid in cluster.placed.by_uid for victim in candidate.victims)
        if not all_placed or reviewed is None or len(reviewed) > len(candidate.victims):
            self._in_doubt = True
            return False
        with cluster.transaction():
            for victim in candidate.victims:
                if len(candidate.victims) <= MOST_TRIED or victim.uid in cluster.placed.by_row[candidate.row]:
                    cluster.remove(victim)
            failed, fits = run_filters(self._pod, self._profile, cluster, among=cluster.nodes.at_rows([candidate.row]))
        self._note(failed)
        return bool(fits[candidate.row])

    def _still_fails(self, failure: FailedSearch, exactly: bool) -> bool:
        """Whether nothing that the search depends on has changed. With `exactly`, nor has its message."""

        def matters(change: Change) -> bool:
            if (pod := change.pod) is not None:
                has_left = change.kind is ChangeKind.POD_REMOVED
                was_nominee = has_left and not pod.spec.node_name  # It is no victim, whatever its priority.
                if (was_nominee or not self._may_evict(pod)) and (exactly or (has_left and failure.lacks_room)):
                    return True
            return any(map(change.sets_off, failure.triggers))

        changes = self._cluster.changes.since(failure.version)
        work = sum(each.measure.work if isinstance(each, PodChange) else 1 for each in failure.triggers)
        return changes is not None and len(changes) * work <= MOST_CHECK_WORK and not any(map(matters, changes))

    def _why_not(self) -> str:
        counts = Counter(reason for reasons in self._reasons.values() for reason in reasons)
        counts["Preemption is not helpful for scheduling"] = self._total - self._worth_trying
        counts["No preemption victims found for incoming pod"] = self._worth_trying - len(self._reasons)
        return f"0/{self._total} nodes are available: {histogram(counts)}."


def _choose(candidates: list[Candidate]) -> tuple[Candidate, str]:
    """The best candidate, and what sets it above the others. Of equal ones, the first wins."""
    best, *others = heapq.nsmallest(2, candidates, key=attrgetter("cost"))
    if not others:
        return best, "it is the only node where eviction helps"
    for criterion, least, next_least in zip(best.criteria, best.cost, others[0].cost, strict=True):
        if least != next_least:
            return best, criterion
    return best, f"it is one of {sum(each.cost == best.cost for each in candidates)} equally good nodes"


def record_of(search: SearchResult, cluster: Cluster) -> Preemption | None:
    if search.best is None:
        return None
    row, victims, broken = search.best.row, search.best.victims, search.best.broken_budgets
    named = [Victim(pod.namespace, pod.name, pod.uid, pod.priority, broken.get(pod.uid, [])) for pod in victims]
    return Preemption(cluster.nodes.names[row], named, search.candidates, search.why)
