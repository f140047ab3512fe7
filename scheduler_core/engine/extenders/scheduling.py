"""Makes the plan for a unit in which extenders have a say.

The attempt waits for each answer while the loop goes on, so the unit is judged anew once the answers are in.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import inf
from typing import TypeVar

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.slices import CYCLE_WORK, Sliced, Wait
from scheduler_core.engine.context import Context
from scheduler_core.engine.extenders.answers import Answers, ExtenderPlugin, ExtenderVeto, PolicyWithAnswers
from scheduler_core.engine.extenders.turns import ExtenderTurn, Turns
from scheduler_core.engine.ports import Answered, ExtenderApi, ExtenderError, ExtenderVerdict, Victims
from scheduler_core.engine.queue.wake_condition import WakeCondition
from scheduler_core.engine.scheduling.cycle import prepare, run_filters
from scheduler_core.engine.scheduling.gangs.demand import demand_of
from scheduler_core.engine.scheduling.gangs.schedule_gang import schedule_gang
from scheduler_core.engine.scheduling.plan import Plan, Unit
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.schedule_pod import schedule_pod
from scheduler_core.framework.preemption import Candidate
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.extenders import Extender

T = TypeVar("T")

ASK_AGAIN_SECONDS = 30  # An extender may change its mind for a reason that no watch shows.
MOST_OFFERS = 3  # In one attempt, where nodes keep changing during the calls. The last answer then stands.
MOST_VICTIM_SETS = 8
MOST_PLANS = 16
MOST_RECOVERY_SECONDS = 1  # For so long a half-bound gang keeps all other pods waiting while an extender is silent.


class ExtenderScheduling:
    def __init__(self, context: Context, api: ExtenderApi, history: EvictionHistory) -> None:
        self._context, self._api, self._history = context, api, history
        self._turns: dict[str, Turns] = {}  # By the extender's name.

    @property
    def next_due(self) -> float:
        return min((turns.next_due for turns in self._turns.values()), default=inf)

    def run_timers(self) -> None:
        gangs, overdue = self._context.gangs, self._context.cluster.now - MOST_RECOVERY_SECONDS
        for turns in self._turns.values():
            turns.grant()
            if gangs.is_recovering and any(turn.called_at <= overdue for turn in turns.taken):
                gangs.let_others_pass()

    def schedule(self, unit: Unit) -> Sliced[Plan | None]:
        """None if no extender is to be asked about the unit. Raises ExtenderError."""
        interested = (each for entry in unit.members for each in self._context.policy.extenders_for(entry.pod))
        asked = (each for each in interested if _judges_nodes(each) or each.config.preempt_verb)
        if (first := next(asked, None)) is None:
            return None
        if first.name not in self._turns:
            self._turns[first.name] = Turns(self._context)
        turns = self._turns[first.name]
        turn = turns.request(unit.members[0])
        try:
            yield from turn.granted.until_over()
            return (yield from _ExtenderAttempt(unit, turn, self._context, self._api, self._history).run())
        finally:
            turns.end(turn)


class _ExtenderAttempt:
    def __init__(
        self, unit: Unit, turn: ExtenderTurn, context: Context, api: ExtenderApi, history: EvictionHistory
    ) -> None:
        self._unit, self._turn, self._context, self._api, self._history = unit, turn, context, api, history
        self._cluster, self._policy = context.cluster, context.policy
        self._pods = [entry.pod for entry in unit.members]
        self._judged = {pod.uid: pod for pod in self._pods if any(map(_judges_nodes, self._policy.extenders_for(pod)))}
        self._failed: set[Extender] = set()  # Passed over from then on, or each member of a gang would wait for them.
        self._veto = ExtenderVeto()
        self._eviction_refused = False

    def run(self) -> Sliced[Plan]:
        answers, offers, began = None, 0, self._cluster.changes.version
        for plans in range(MOST_PLANS):
            self._veto.is_final = plans >= MOST_VICTIM_SETS
            if answers is None:
                answers, offers = (yield from self._ask_about_nodes()), offers + 1
            outdated = yield from self._close_offers(answers)
            nominated = {pod.uid: self._cluster.nominated.get(pod.uid, "") for pod in self._pods}
            plan = yield from self._plan(answers)
            if not all(self._is_accepted(each.entry.pod, each.row, answers) for each in plan.assignments):
                self._take_back(plan, nominated)
                answers = None
            elif plan.refusals and outdated and offers < MOST_OFFERS:
                answers = None
            elif not (yield from self._ask_about_victims(plan)):
                if answers.has_refusals or outdated or self._eviction_refused:
                    self._limit_wait(plan, at_once=outdated or self._has_missed_a_change(began))
                return plan
        raise ExtenderError(f"The extenders accepted none of {MOST_PLANS} plans in a row")

    def _plan(self, answers: Answers) -> Sliced[Plan]:
        unit, context = self._unit, copy.copy(self._context)
        review = self._review_candidates if self._preempting(self._pods[0]) and not unit.gang else None
        policy = context.policy = PolicyWithAnswers.of(self._policy, answers, self._veto, review)
        if unit.gang:
            return schedule_gang(unit, unit.gang, context, self._history)
        return schedule_pod(unit.members[0], policy.profile_for(self._pods[0]), context, self._history)

    def _call(self, send: Callable[[Answered[T]], None]) -> Sliced[T]:
        wait, outcomes = Wait(), list[T | ExtenderError]()

        def answered(outcome: T | ExtenderError) -> None:
            outcomes.append(outcome)
            wait.end()

        self._turn.called_at = self._cluster.now
        send(answered)
        yield from wait.until_over()
        self._turn.called_at = self._cluster.now
        if isinstance(outcome := outcomes[0], ExtenderError):
            raise outcome
        return outcome

    def _still_asked(self, pod: Pod) -> list[Extender]:
        extenders = self._policy.extenders_for(pod)
        return [each for each in extenders if not (each.config.ignorable and each in self._failed)]

    # Filter and prioritize.

    def _ask_about_nodes(self) -> Sliced[Answers]:
        answers, cluster = Answers(self._cluster), self._cluster
        # Extenders may hold devices for each pod that they accept, so a hopeless gang asks none.
        if self._unit.gang and self._judged:
            demand = yield from demand_of(self._unit.gang, self._pods, self._policy, cluster)
            if demand.shortfall_of_pods.missing or not demand.could_fit(cluster):
                return answers
        for pod in sorted(self._judged.values(), key=lambda pod: (len(pod.name), pod.name)):
            nodes = [cluster.nodes[row] for row in (yield from self._open_nodes(pod)).nonzero()[0].tolist()]
            filtering = [each for each in self._still_asked(pod) if each.config.filter_verb]
            scoring = [
                each for each in self._still_asked(pod) if each.config.prioritize_verb and each not in self._failed
            ]
            verdicts: list[ExtenderVerdict] = []
            if (nodes and filtering) or (len(nodes) > 1 and scoring):
                verdicts, failed = yield from self._call(partial(self._api.judge, filtering, scoring, pod, nodes))
                self._failed.update(failed)
            answers.add(pod, [node.name for node in nodes], verdicts)
        return answers

    def _open_nodes(self, pod: Pod) -> Sliced[Mask]:
        """The nodes that pass every filter. A gang's member also gets those that the other members could open up."""
        profile, gang = self._policy.profile_for(pod), self._unit.gang
        if gang:
            yield CYCLE_WORK
        yield from prepare(pod, profile, self._cluster)
        failed, nodes = run_filters(pod, profile, self._cluster)
        if gang:
            nodes = self._cluster.nodes.present
            for failure in failed:
                if ChangeKind.POD_ADDED not in failure.plugin.retry_on:
                    nodes = nodes & ~failure.nodes
        return nodes

    def _close_offers(self, answers: Answers) -> Sliced[bool]:
        """Returns whether any member's open nodes are not those that the extenders were asked about."""
        outdated = False
        for pod in filter(answers.covers, self._judged.values()):
            outdated |= answers.close_offer(pod, (yield from self._open_nodes(pod)))
        return outdated

    def _is_accepted(self, pod: Pod, row: int, answers: Answers) -> bool:
        """A node can also come free between two slices of a search."""
        return pod.uid not in self._judged or answers.accepts(pod, row)

    def _take_back(self, plan: Plan, nominated: dict[str, str]) -> None:
        """A gang's members are reserved as part of its plan."""
        for uid in (assignment.entry.pod.uid for assignment in plan.assignments):
            if uid in self._cluster.reserved:
                self._cluster.unreserve(uid)
                self._cluster.nominate(self._cluster.pods[uid], nominated[uid])

    # Preempt.

    def _preempting(self, pod: Pod) -> list[Extender]:
        return [each for each in self._still_asked(pod) if each.config.preempt_verb]

    def _preempt(self, pod: Pod, offered: dict[str, Victims]) -> Sliced[tuple[dict[str, set[str]], str]]:
        """The UIDs of the victims on each node that the extenders keep, and the reason for the other nodes."""
        try:
            kept, failed = yield from self._call(partial(self._api.preempt, self._preempting(pod), pod, offered))
        except ExtenderError as error:  # The pod stays Unschedulable, so that an autoscaler still adds a node for it.
            self._eviction_refused = True
            return {}, str(error)
        self._failed.update(failed)
        self._eviction_refused |= any(kept.get(name) != _uids(each.pods) for name, each in offered.items())
        return kept, "node(s) were refused by an extender for preemption"

    def _review_candidates(
        self, candidates: Sequence[Candidate], remake: Callable[[int, list[Pod]], Candidate | None]
    ) -> Sliced[tuple[list[Candidate], str]]:
        """An extender may drop any candidate of a single pod, and change the victims on a candidate's node."""
        nodes, placed = self._cluster.nodes, self._cluster.placed
        offered = {nodes.names[each.row]: self._on_node(each.row, each.victims) for each in candidates}
        kept, reason = yield from self._preempt(self._pods[0], offered)
        remade = []
        for row in (candidate.row for candidate in candidates):
            uids = kept.get(nodes.names[row], ())
            victims = [pod for pod in placed.by_row[row].values() if pod.uid in uids]
            if victims and (candidate := remake(row, victims)):
                remade.append(candidate)
                self._veto.agreed |= _uids(candidate.victims)
        return remade, reason

    def _ask_about_victims(self, plan: Plan) -> Sliced[bool]:
        """For victims on several nodes, as of a gang or a queue, which an extender can only accept or refuse.

        Returns whether there was any to ask about. The plan is then out of date.
        """
        names, placed, questions = self._cluster.nodes.names, self._cluster.placed.by_uid, []
        for refusal in plan.refusals:
            rows = sorted({placed[uid].row for uid in _uids(refusal.victims) - self._veto.agreed})
            if rows and self._preempting(refusal.entry.pod):
                questions.append((refusal.entry.pod, {names[row]: self._on_node(row, refusal.victims) for row in rows}))
        for pod, offered in questions:
            kept, _ = yield from self._preempt(pod, offered)
            for name, victims in offered.items():
                uids = _uids(victims.pods)
                (self._veto.agreed if kept.get(name) == uids else self._veto.refused).update(uids)
        return bool(questions)

    def _on_node(self, row: int, victims: Sequence[Pod]) -> Victims:
        """Those that only go with a victim's gang may be on other nodes, for which the protocol has no place."""
        others = dict(self._cluster.placed.by_row[row])
        pods = [pod for pod in victims if others.pop(pod.uid, None)]
        return Victims(pods, len(self._history.budgets.overspent(pods)), list(others.values()))

    # The wait after a refusal.

    def _has_missed_a_change(self, version: int) -> bool:
        """A change during a call wakes no member, since none was parked then. Extenders know only of bound pods."""
        changes = self._cluster.changes.since(version)
        return changes is None or any(
            each.kind in ExtenderPlugin.retry_on and not (each.pod and each.pod.pending) for each in changes
        )

    def _limit_wait(self, plan: Plan, at_once: bool) -> None:
        def limited(until: WakeCondition) -> WakeCondition:
            # A gang takes a time that has come as leave to skip its backoff.
            seconds = self._policy.initial_backoff if at_once else ASK_AGAIN_SECONDS
            return until._replace(at=min(until.at, self._cluster.now + seconds))

        plan.refusals = [refusal._replace(until=limited(refusal.until)) for refusal in plan.refusals]
        if plan.wait:
            plan.wait = plan.wait._replace(until=limited(plan.wait.until))


def _uids(pods: Iterable[Pod]) -> set[str]:
    return {pod.uid for pod in pods}


def _judges_nodes(extender: Extender) -> bool:
    return bool(extender.config.filter_verb or extender.config.prioritize_verb)
