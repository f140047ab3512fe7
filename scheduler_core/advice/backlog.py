"""Ranks changes to the cluster by how many of the refused pods they would place together."""

from collections import Counter, defaultdict
from collections.abc import Hashable

import msgspec

from scheduler_core.advice.adviser import Adviser
from scheduler_core.advice.fixes.fix import Fix
from scheduler_core.advice.fixes.plans import cluster_changed
from scheduler_core.advice.scope.scope import WHOLE_CLUSTER, Scope
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.framework.fixes.edits import Cost, Edits, cost_of, idea_of
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.pace import Pace, unhurried

KINDS_SEARCHED = 40  # Changes are sought for the commonest kinds of pod, and then tried on all pods.
CHANGES_TRIED = 40
CHANGES_LISTED = 10
GANGS_LEFT_OUT = (
    "Pods that fit by themselves and wait with a gang are not counted. Each gang's explanation has its fixes."
)


class RankedFix(msgspec.Struct):
    fix: Fix  # Its nodes are those that take the pods.
    places: int


class Backlog(msgspec.Struct):
    refused: int
    changes: list[RankedFix]
    notes: list[str] = []


def rank_changes(
    cluster: Cluster,
    policy: Policy,
    pace: Pace = unhurried,
    cluster_flags: tuple[str, ...] = (),
    scope: Scope = WHOLE_CLUSTER,
) -> Backlog:
    """The cluster must be the caller's own. It is left as it was. Pods outside `scope` compete, but do not count."""
    adviser = Adviser(cluster, policy, lambda stage, done: pace("Looking for changes", 0), cluster_flags)
    kinds = adviser.refused_pods
    own_kinds = [own for pods in kinds if (own := [pod for pod in pods if scope.sees(pod.namespace)])]
    counted = {pod.uid for pods in own_kinds for pod in pods}
    votes: Counter[Edits] = Counter()
    for pods in sorted(own_kinds, key=len, reverse=True)[:KINDS_SEARCHED]:
        votes.update(dict.fromkeys(adviser.cluster_changes(pods[0]), len(pods)))
    queue = [(pod, kind) for kind, pods in enumerate(kinds) for pod in pods]
    queue.sort(key=lambda entry: (-entry[0].priority, entry[0].created))
    ranked = []
    for index, (plan, _) in enumerate(tried := votes.most_common(CHANGES_TRIED)):
        with cluster_changed(cluster, plan):
            placed = _place_all(queue, cluster, policy, pace, index / len(tried))
        ranked.append((plan, {uid: node for uid, node in placed.items() if uid in counted}))
    ranked.sort(key=lambda pair: (-len(pair[1]), cost_of(pair[0])))
    changes, served = [], defaultdict[Hashable, set[str]](set)
    for plan, nodes in ranked:
        # A variation that places no other pods is noise. But someone may be free to uncordon one node and not another.
        variations = served[plan if cost_of(plan) == Cost.UNCORDON else idea_of(plan)]
        if not variations.issuperset(nodes):
            variations.update(nodes)
            changes.append(RankedFix(adviser.writer.describe(plan, sorted(set(nodes.values()))), len(nodes)))
    notes = policy.extenders_not_asked(pod for pod, _ in queue)
    others = (pod for pod in cluster.pending_pods() if pod.uid not in counted and scope.sees(pod.namespace))
    if any((gang := policy.gang_of(pod, cluster)) and gang.missing for pod in others):
        notes.append(GANGS_LEFT_OUT)
    return Backlog(len(counted), changes[:CHANGES_LISTED], notes)


def _place_all(
    queue: list[tuple[Pod, int]], cluster: Cluster, policy: Policy, pace: Pace, done: float
) -> dict[str, str]:
    """By UID, the node of each pod that finds one. Each takes its room before the next is judged."""
    nodes = {}
    refused_kinds = set()
    with cluster.transaction():
        for pod, kind in queue:
            if kind in refused_kinds:
                continue
            pace("Trying each change on all pods", done)
            profile = policy.profile_for(pod)
            if (row := judge(pod, profile, cluster).chosen_row) is None:
                refused_kinds.add(kind)
                continue
            nodes[pod.uid] = cluster.nodes.names[row]
            reserve(pod, row, profile, cluster)
    return nodes
