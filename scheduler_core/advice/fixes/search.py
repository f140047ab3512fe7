"""Turns plans that let one pod fit into plans that leave the whole workload running."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from math import inf
from typing import NamedTuple

from scheduler_core.advice.fixes.candidates import Candidates
from scheduler_core.advice.fixes.plans import MoveEdit, StrategyEdit, edits_of
from scheduler_core.advice.fixes.strategies import strategies_for
from scheduler_core.advice.fixes.trial import TrialOutcome, Trials
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.fixes.edits import (
    Cost,
    Edit,
    Edits,
    NewNode,
    PodEdit,
    ReplicaEdit,
    cost_of,
    extended,
    idea_of,
)
from scheduler_core.objects.pod import Pod
from scheduler_core.simulation.simulation import Simulation

MOST_FIXES = 5
MOST_RESTARTS_COUNTED = 6  # So that in a large workload they do not outweigh what the edits themselves give up.
# The search for more fixes ends after this many scheduling cycles in trials, or fewer in a large cluster.
MOST_CYCLES = 3000
NODES_THAT_DOUBLE_A_CYCLE = 700
FOR_THE_FIRST_FIX = 4  # Times as many.


class Found(NamedTuple):
    plan: Edits
    outcome: TrialOutcome

    @property
    def cost(self) -> int:
        moves = edits_of(MoveEdit, self.plan)
        disturbed = len(self.outcome.restarted) + len(self.outcome.preempted) + sum(len(one.moves) for one in moves)
        cost = (Cost.MOVE if moves else cost_of(self.plan)) + Cost.RESTART * min(disturbed, MOST_RESTARTS_COUNTED)
        return cost + Cost.OUTAGE * self._starts_an_outage

    @property
    def _starts_an_outage(self) -> bool:
        """Whether the fix starts a rollout that stops all running pods. Ending one that has begun is another matter."""
        stops_all = any(edit.cost == Cost.DOWNTIME for edit in edits_of(StrategyEdit, self.plan))
        return bool(stops_all and self.outcome.restarted and edits_of(PodEdit, self.plan))


def with_rollout(trials: Trials, plan: Edits) -> Found | None:
    """The plan if it makes the workload whole, with the gentlest change of strategy that its rollout needs."""
    outcome = trials.run(plan)
    if outcome.whole:
        return Found(plan, outcome)
    longer = [(*plan, edit) for edit in strategies_for(outcome)]
    if not (longer and trials.run(longer[-1]).whole):
        return None
    return next(Found(each, trials.run(each)) for each in longer if trials.run(each).whole)


class FixSearch:
    def __init__(self, candidates: Candidates, trials: Trials, node_count: int) -> None:
        self._candidates, self._trials = candidates, trials
        self._budget = MOST_CYCLES / (1 + node_count / NODES_THAT_DOUBLE_A_CYCLE)
        self._found: dict[frozenset[Hashable], Found] = {}
        self._settled: set[frozenset[Hashable]] = set()  # The ideas of the plans that have been completed.
        self._short: dict[frozenset[object], int] = {}  # For each plan that was extended, the pods that it left short.

    def fixes(self, failed: list[FailedFilter], moves: Edits) -> list[Found]:
        """The cheapest first. No two change the same settings, as uncordoning one node or another would."""
        trials = self._trials
        if trials.is_rolling_out and (found := with_rollout(trials, ())) and found.plan:
            self._found[idea_of(found.plan)] = found
        if moves and (outcome := trials.run(moves)).whole:
            self._found[idea_of(moves)] = Found(moves, outcome)
        for plan in self._candidates.plans(failed, self._is_wanted):
            if found := self._complete(plan):
                edits = tuple(edit for edit in found.plan if not isinstance(edit, StrategyEdit))
                # A plan that needs another fix's change of strategy as well only adds to that fix.
                if not any(idea <= idea_of(found.plan) for idea in self._found):
                    self._found[idea_of(edits)] = found
                self._settled.add(idea_of(plan))
            if len(self._found) >= MOST_FIXES or (self._found and trials.cycles > self._budget):
                break
        return sorted(self._found.values(), key=lambda found: found.cost)

    def _is_wanted(self, plan: Edits) -> bool:
        trials = self._trials
        if any(idea <= idea_of(plan) for idea in (*self._found, *self._settled)):
            return False
        if self._found:  # An edit of the template replaces every pod.
            return trials.cycles + trials.size * bool(edits_of(PodEdit, plan)) <= self._budget
        return trials.cycles <= self._budget * FOR_THE_FIRST_FIX or bool(edits_of(NewNode, plan))

    def _complete(self, plan: Edits) -> Found | None:
        if found := with_rollout(self._trials, plan):
            return self._trimmed(plan, found) if any(part < frozenset(plan) for part in self._short) else found
        outcome = self._trials.run(plan)
        if outcome.refusal and not outcome.stalled:
            return None
        if (stronger := self._strengthened(plan, outcome)) and (found := with_rollout(self._trials, stronger)):
            return found if edits_of(NewNode, plan) else self._trimmed(stronger, found)
        # More edits are sought only while each one places more pods.
        before = min((short for part, short in self._short.items() if part < frozenset(plan)), default=inf)
        if outcome.short < before and self._trials.size > 1 and not edits_of(NewNode, plan):
            self._short[frozenset(plan)] = outcome.short

            def extend(simulation: Simulation, waiting: list[Pod]) -> None:
                if waiting:
                    self._candidates.extend(plan, waiting[0])

            self._trials.run(plan, extend)
        return None

    def _trimmed(self, plan: Edits, found: Found) -> Found:
        """An edit that was added or made stronger for a later pod may make another one needless."""
        for edit in sorted(plan, key=lambda edit: -edit.cost):
            rest = tuple(other for other in plan if other is not edit)
            if not isinstance(edit, ReplicaEdit) and rest and (shorter := with_rollout(self._trials, rest)):
                return self._trimmed(rest, shorter)
        return found

    def _strengthened(self, plan: Edits, outcome: TrialOutcome) -> Edits | None:
        """The plan with the mildest degree of each edit at which there is room for every pod."""
        # No pod needs more than one new node.
        levels = {
            edit: edit.degrees.levels()[: outcome.short if isinstance(edit, NewNode) else None]
            for edit in plan
            if edit.degrees
        }
        best = plan
        for edit, own in levels.items():
            best = next(filter(None, (_at_level(best, edit, level) for level in reversed(own))), best)
        if best == plan or not self._has_room(best):
            return None
        for edit, own in levels.items():
            best = self._mildest(best, edit, own)
        return best

    def _mildest(self, plan: Edits, edit: Edit, levels: Sequence[int]) -> Edits:
        """`plan` has the strongest version of the edit, which is known to be enough."""
        if not levels or self._has_room(extended(plan, (edit,))):
            return extended(plan, (edit,))
        at = bisect_left(levels, True, hi=len(levels) - 1, key=lambda to: self._has_room(_at_level(plan, edit, to)))
        return _at_level(plan, edit, levels[at]) or plan

    def _has_room(self, plan: Edits | None) -> bool:
        """Also true of a level that goes too far, as below a LimitRange's minimum, so that milder ones are tried."""
        if plan is None or (outcome := self._trials.run(plan)).whole or (outcome.refusal and not outcome.stalled):
            return True
        boldest = strategies_for(outcome)[-1:]
        return bool(boldest) and ((outcome := self._trials.run((*plan, *boldest))).whole or bool(outcome.refusal))


def _at_level(plan: Edits, edit: Edit, level: int) -> Edits | None:
    stronger = edit.degrees and edit.degrees.edit_at(level)
    return extended(plan, (stronger,)) if stronger else None
