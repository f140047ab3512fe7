"""Judges a pod again for someone who is looking at it.

A refused pod is tried again only after a change that could help it, so the numbers of its last decision grow old while
nodes fill up or leave. A recheck is no attempt: it changes nothing in the cache, the queue or the cluster.
"""

import msgspec

from scheduler_core.cluster.slices import finish
from scheduler_core.engine.context import Context
from scheduler_core.engine.reporting.evidence import Evidence, Miss, NodeReason, Roster
from scheduler_core.engine.reporting.gathering import gather
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.engine.scheduling.cycle import judge, prepare
from scheduler_core.engine.scheduling.gangs.demand import demand_of
from scheduler_core.engine.scheduling.gangs.domains import DomainRoom, nearest_domains
from scheduler_core.engine.scheduling.gangs.judging import judge_gang
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.pod import Pod

MOST_MEMBERS = 64  # Each costs a cycle, and a recheck does not yield.


class Recheck(msgspec.Struct, omit_defaults=True):
    evidence: Evidence | None = None  # Only for a pod that was refused and would be again.
    roster: Roster = ()
    cause: str = ""
    failed_on_node: list[NodeReason] | None = None  # None unless a node was asked about, and exists.
    domains: list[DomainRoom] = []  # For a waiting gang that asks for a topology.


def recheck(uid: str, node: str, context: Context) -> Recheck | None:
    cluster, policy = context.cluster, context.policy
    pod = cluster.pods.get(uid)
    # A gang's trial holds room between slices, which must not show as taken.
    if pod is None or not context.leading or context.on_trial:
        return None
    if context.extender_api and any(extender.config.filter_verb for extender in policy.extenders_for(pod)):
        return None  # A recheck calls no extender, so it would hide the verdicts that the last decision has.
    if next(prepare(pod, policy.profile_for(pod), cluster), None) is not None:
        return None
    found, entry = Recheck(), context.queue.waiting.get(uid)
    if entry and entry.state is PodState.UNSCHEDULABLE:
        if (gang := policy.gang_of(pod, cluster)) and gang.missing:
            found = _recheck_gang(pod, gang, context)
        elif not (verdict := _judge_unplaced(pod, context)).fits:
            found = Recheck(gather(verdict), cluster.nodes.roster, verdict.cause)
    if (row := cluster.nodes.row_of.get(node)) is not None and cluster.nodes.present[row]:
        with cluster.transaction():
            if pod.spec.node_name:
                cluster.remove(pod)  # So that it is not counted against itself.
            found.failed_on_node = _judge_unplaced(pod, context).failures(row)
        evidence = found.evidence
        if evidence and not evidence.gang and all(miss.node != node for miss in evidence.misses):
            evidence.misses.append(Miss(node, found.failed_on_node))
    return found


def _judge_unplaced(pod: Pod, context: Context) -> Verdict:
    return judge(pod.placed_on(""), context.policy.profile_for(pod), context.cluster)


def _recheck_gang(pod: Pod, gang: Gang, context: Context) -> Recheck:
    cluster, policy = context.cluster, context.policy
    demand = finish(demand_of(gang, gang.members.waiting.values(), policy, cluster))
    found = Recheck(domains=nearest_domains(demand, cluster))
    verdict = judge_gang(pod, policy, cluster) if len(demand.pods) <= MOST_MEMBERS else None
    if verdict and not verdict.fits:
        blocked = verdict.trial.blocked if verdict.trial else None
        found.evidence = blocked.evidence if blocked else Evidence(cluster.nodes.count, 0)
        found.evidence.gang = verdict.evidence(gang.half_bound, context.gangs.keeps_room(gang.key))
        found.roster, found.cause = cluster.nodes.roster, verdict.cause
    return found
