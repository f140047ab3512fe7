"""Makes the plan for a gang: a node for each member of its minimum, or else the reasons and a way to get the room."""

from dataclasses import dataclass, field
from math import inf

import numpy as np
from msgspec.structs import replace

from scheduler_core.cluster.changes import ChangeKind, ChangeOnNode, Trigger
from scheduler_core.cluster.cluster import ANY_NODE, Cluster
from scheduler_core.cluster.slices import Sliced
from scheduler_core.cluster.store import Write
from scheduler_core.engine.context import Context
from scheduler_core.engine.queue.wake_condition import RoomNeed, WakeCondition
from scheduler_core.engine.reporting.evidence import Evidence, Preemption
from scheduler_core.engine.scheduling.cycle import judge, prepare
from scheduler_core.engine.scheduling.gangs.demand import Demand, fitted
from scheduler_core.engine.scheduling.gangs.hold import TrialHold
from scheduler_core.engine.scheduling.gangs.judging import GangVerdict, try_gang
from scheduler_core.engine.scheduling.gangs.preemption import GangPreemptionHandle
from scheduler_core.engine.scheduling.gangs.reservation import limit_to_keep, room_to_keep
from scheduler_core.engine.scheduling.gangs.trial import FEW_MEMBERS, Trial
from scheduler_core.engine.scheduling.gangs.waiting import rank_of
from scheduler_core.engine.scheduling.gangs.wording import broken_remark
from scheduler_core.engine.scheduling.plan import NODES, Assignment, GangWait, Plan, Rank, Refusal, Unit
from scheduler_core.engine.scheduling.preemption.history import EvictionHistory
from scheduler_core.engine.scheduling.preemption.search import record_of
from scheduler_core.framework.gangs import Gang
from scheduler_core.framework.preemption import VictimRule
from scheduler_core.objects.pod import Pod

BROKEN = "Its gang is broken"
ROOM_IS_KEPT = "Room is kept for the gang as running pods end."
LIMIT_IS_KEPT = "Its part of the limit is kept for the gang as running pods end."


@dataclass(slots=True)
class Outlook:
    """What is being done for a gang that does not fit."""

    remarks: list[str] = field(default_factory=list)
    cause: str = ""  # In place of the verdict's.
    rows: dict[str, int] = field(default_factory=dict)  # By UID, where room is being made or kept for each member.
    victims: list[Pod] = field(default_factory=list)
    writes: tuple[Write, ...] = ()
    preemption: Preemption | None = None
    rule: VictimRule | None = None
    right: str = ""
    retry_on: tuple[Trigger, ...] = ()
    retry_at: float = inf
    keeps_room: bool = False
    keeps_limit: set[str] = field(default_factory=set)  # UIDs of the members for which a part of a limit is kept.
    scope: str = NODES
    awaits_its_turn: bool = False
    overdue_at: float = inf
    rank: Rank | None = None


def schedule_gang(unit: Unit, gang: Gang, context: Context, history: EvictionHistory) -> Sliced[Plan]:
    """The members that the plan assigns are reserved already."""
    cluster, began = context.cluster, context.cluster.changes.version
    pods = [entry.pod for entry in unit.members]
    verdict = yield from try_gang(gang, pods, context.policy, cluster, context.evidence, TrialHold(context))
    if verdict.trial and not verdict.fits and gang.half_bound and verdict.demand.could_fit(cluster):
        context.gangs.give_up_kept_room(gang.key, NODES)
        verdict = yield from try_gang(gang, pods, context.policy, cluster, context.evidence, TrialHold(context))
    if verdict.trial and verdict.fits:
        return _placement(unit, verdict, verdict.trial, context)
    outlook = Outlook()
    if verdict.trial:
        yield from _preempt(verdict.demand, outlook, context, history)
        if not outlook.rows:
            yield from _keep_room(unit, verdict.demand, outlook, context, history)
    # A change that came between two slices wakes no member, since none was parked then.
    if cluster.changes.may_have_freed_room(began, {pod.uid for pod in pods}):
        outlook.retry_at = cluster.now
        if (
            not (outlook.rows or outlook.keeps_limit)
            and (rows := _nominated_rows(verdict.demand, cluster))
            and context.gangs.keeps_room(gang.key)
            and verdict.trial
        ):
            # The search may have failed only because the cluster changed under it, so the next attempt decides.
            outlook.rows, outlook.keeps_room, outlook.scope = rows, True, NODES
            outlook.remarks.append(ROOM_IS_KEPT)
    return refusal_of_gang(unit, verdict, outlook, cluster)


def _placement(unit: Unit, verdict: GangVerdict, trial: Trial, context: Context) -> Plan:
    cluster, entries = context.cluster, {entry.pod.uid: entry for entry in unit.members}
    now = context.policy.gang_of(unit.members[0].pod, cluster)
    if now is None or now.missing or not all(cluster.nodes.present[placed.row] for placed in trial.placed):
        for placed in trial.placed:  # A node or a running member went away between two slices.
            cluster.unreserve(placed.pod.uid)
        return Plan(again=unit.members)
    plan, evidence = Plan(), verdict.evidence()
    for pod, row, found in trial.placed:
        found.gang = evidence
        plan.assignments.append(Assignment(entries.pop(pod.uid), row, found))
    plan.again = list(entries.values())
    return plan


def _preempt(demand: Demand, outlook: Outlook, context: Context, history: EvictionHistory) -> Sliced[None]:
    cluster, policy = context.cluster, context.policy
    pod = min(demand.needed(), key=lambda pod: (pod.spec.preemption_policy != "Never", pod.priority))
    yield from prepare(pod, policy.profile_for(pod), cluster)
    handle = GangPreemptionHandle(demand, judge(pod, policy.profile_for(pod), cluster), policy, history)
    if context.gangs.keeps_room(demand.gang.key):
        handle.row_of_awaited_victims = None  # Any victims on its nodes are another pod's.
    result = yield from handle.run_post_filters()
    outlook.remarks += [result.remark] if result.remark else []
    outlook.writes = result.writes
    if result.search and result.search.best:
        outlook.rows, outlook.victims = handle.rows, result.search.best.victims
        outlook.preemption, outlook.right = record_of(result.search, cluster), result.right
    elif handle.row_of_awaited_victims is not None:
        outlook.rows = _nominated_rows(demand, cluster)
    elif handle.hold:
        outlook.cause, outlook.retry_at = handle.hold.cause, handle.hold.until
    elif result.search:
        outlook.rule, outlook.retry_at = result.rule, result.search.retry_at
        outlook.retry_on = result.search.retry_on


def _keep_room(
    unit: Unit, demand: Demand, outlook: Outlook, context: Context, history: EvictionHistory
) -> Sliced[None]:
    """For the first gang that is overdue, and at once for any that is half bound."""
    cluster, gang, grouping = context.cluster, demand.gang, unit.profile.grouping
    assert grouping is not None
    outlook.rank = rank_of(unit.members, context.policy, cluster)
    outlook.overdue_at = outlook.rank.since + grouping.reserve_after
    if cluster.now < outlook.overdue_at and not gang.half_bound:
        outlook.retry_at = min(outlook.retry_at, outlook.overdue_at)
        return
    sorter, first = context.policy.queue_sort, demand.pods[0]
    # A gang that a limit holds could use no node, so it keeps none from other queues.
    scope = outlook.scope = sorter.queues_of(first, cluster)[-1] if sorter.lacks(first, cluster) else NODES
    rank = None if gang.half_bound else outlook.rank
    rows: dict[str, int] = {}
    if (yielding := context.gangs.room_kept_by_a_later_gang(gang.key, scope, rank)) is not None:
        if scope == NODES:
            rows = yield from room_to_keep(demand, cluster, history, yielding)
        else:
            rows = yield from limit_to_keep(demand, context.policy, cluster, history, yielding)
    # Another gang may have claimed the room between two slices.
    outlook.awaits_its_turn = context.gangs.room_kept_by_a_later_gang(gang.key, scope, rank) is None
    if not rows or outlook.awaits_its_turn:
        return
    taken = set(rows.values())
    in_the_way = (cluster.nominator.by_uid.get(uid) for uid in yielding or ())
    if scope != NODES or not gang.half_bound or any(each and each.row in taken for each in in_the_way):
        context.gangs.give_up_kept_room(gang.key, scope)
    outlook.keeps_room = True
    outlook.rows, outlook.keeps_limit = (rows, set()) if scope == NODES else ({}, set(rows))
    outlook.remarks.append(ROOM_IS_KEPT if scope == NODES else LIMIT_IS_KEPT)


def _nominated_rows(demand: Demand, cluster: Cluster) -> dict[str, int]:
    return {pod.uid: row for pod, row in filter(None, (cluster.nominator.by_uid.get(pod.uid) for pod in demand.pods))}


def refusal_of_gang(unit: Unit, verdict: GangVerdict, outlook: Outlook, cluster: Cluster) -> Plan:
    gang, blocked, names = verdict.gang, verdict.trial.blocked if verdict.trial else None, cluster.nodes.names
    preempting = bool(outlook.rows) and not outlook.keeps_room
    broken = gang.half_bound and not (preempting or verdict.fits)
    message = " ".join([verdict.message, *outlook.remarks, *([broken_remark(gang)] if broken else [])])
    cause = BROKEN if broken else outlook.cause or verdict.cause
    brief = Evidence(cluster.nodes.count, 0, gang=verdict.evidence(broken, outlook.keeps_room))
    full = replace(blocked.evidence, gang=brief.gang) if blocked else brief
    victims, until = _victims_by_member(outlook, cluster), _wake_condition(verdict, outlook, cluster)
    refusals = []
    members = sorted(unit.members, key=lambda entry: (not blocked or entry.pod.uid != blocked.pod.uid, entry.arrival))
    for position, entry in enumerate(members):
        row = outlook.rows.get(entry.pod.uid)
        node = names[row] if row is not None else ANY_NODE if entry.pod.uid in outlook.keeps_limit else ""
        evidence = full if position < FEW_MEMBERS else brief
        if outlook.preemption and entry.pod.uid == next(iter(outlook.rows)):
            evidence = replace(evidence, preemption=outlook.preemption)
        refusal = Refusal(
            entry, cause, message, evidence, until, victims=tuple(victims.get(entry.pod.uid, ())), right=outlook.right
        )
        refusal = refusal if position else refusal._replace(writes=outlook.writes)
        refusals.append(refusal._replace(kept_on=node) if outlook.keeps_room else refusal._replace(nominated=node))
    demand = verdict.demand if verdict.trial else None
    wait = GangWait(
        until, demand, outlook.overdue_at, outlook.rank, outlook.keeps_room, outlook.awaits_its_turn, outlook.scope
    )
    return Plan(refusals=refusals, wait=wait)


def _victims_by_member(outlook: Outlook, cluster: Cluster) -> dict[str, list[Pod]]:
    """A victim is evicted in the name of a member that takes its node, or else of the first."""
    member_on = {row: uid for uid, row in outlook.rows.items()}
    victims: dict[str, list[Pod]] = {}
    for victim in outlook.victims:
        member = member_on.get(cluster.placed.by_uid[victim.uid].row) or next(iter(outlook.rows))
        victims.setdefault(member, []).append(victim)
    return victims


def _wake_condition(verdict: GangVerdict, outlook: Outlook, cluster: Cluster) -> WakeCondition:
    """Room for any member may help, since that member might then leave its place to the one that did not fit."""
    groups, blocked = verdict.demand.groups, verdict.trial.blocked if verdict.trial else None
    if blocked is None:
        return WakeCondition(frozenset((ChangeKind.NODE_ADDED, *verdict.gang.retry_on)), at=outlook.retry_at)
    triggers = blocked.triggers.union(verdict.gang.retry_on, outlook.retry_on, *(group.triggers for group in groups))
    triggers |= {ChangeOnNode(row) for row in outlook.rows.values()}
    smallest = {name: min(group.requests.get(name, 0) for group in groups) for name in groups[0].requests}
    usable = np.packbits(np.logical_or.reduce([fitted(group.usable, cluster) for group in groups])).tobytes()
    room = RoomNeed(smallest, usable, usable if outlook.rule else b"", outlook.rule)
    return WakeCondition(triggers, room, min(blocked.until, outlook.retry_at))
