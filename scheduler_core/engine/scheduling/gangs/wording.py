"""The sentences that say why a gang waits."""

import shlex

import numpy as np

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.engine.scheduling.cycle import run_filters
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.quantity import PODS, format_amounts
from scheduler_core.policy.profile import Profile

# `berth explain` knows a status message by these, since no object of the cluster says what a running Berth keeps.
ROOM_KEPT, BROKEN_GANG = "The room that the pod could use is kept", "The gang is broken"
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
MOST_NAMED = 20  # Pods in one command, which goes into the status of every waiting member.


def what_it_needs(verdict: Verdict, label: str = "", domain: Mask | None = None) -> str:
    """Continues a sentence about a member that did not fit. `domain` has the nodes of one value of a required label."""
    nodes = verdict.cluster.nodes
    if verdict.pod_fault or not nodes.count:
        return f"is refused: {verdict.pod_fault_in_full or verdict.cause}"
    rule = f", and the gang must stay within one value of {label}" if label else ""
    if verdict.fits:
        return f"fits only outside the topology domains that have the most room{rule}"
    usable, obstacles = verdict.narrowing.left, [verdict.narrowing.main_obstacle]
    where = "a node" if np.count_nonzero(usable) == nodes.count else "a node it can use"
    if label and domain is not None and np.count_nonzero(inside := usable & domain):
        usable, obstacles = inside, verdict.failed
        where = f"a node in {nodes.label(label).at(int(inside.argmax()))}"
    for resource in (each.rejection.lacks for each in obstacles if each.rejection.lacks not in ("", PODS)):
        most, needed = int(np.max(verdict.infos.free(resource)[usable], initial=0)), verdict.pod.requests[resource]
        if most < needed:
            wanted, left = format_amounts(resource, needed, most)
            unit = ("GPU" if needed == 1 else "GPUs") if resource.endswith("/gpu") else resource
            return f"needs {wanted} {unit} and the most free on {where} is {left}{rule}"
    return f"fits on no node: {verdict.cause}{rule}"


def kept_room_remark(verdict: Verdict, profile: Profile) -> str:
    """For a refused pod that would fit but for the room that another gang keeps, which no list of pods shows."""
    cluster, grouping = verdict.cluster, profile.grouping
    if not (cluster.only_keeping_room and verdict.infos.nominated and grouping) or verdict.pod_fault:
        return ""
    kept = filter(None, map(verdict.infos.nominated.by_uid.get, cluster.only_keeping_room))
    keepers, own = {row: pod for pod, row in kept}, grouping.gang_key(verdict.pod)
    among = cluster.nodes.at_rows(list(keepers))
    rows = run_filters(verdict.pod, profile, cluster, NodeInfos(cluster), among)[1].nonzero()[0].tolist()
    if not rows or (key := grouping.gang_key(keepers[rows[0]])) is None or key == own:
        return ""
    on = "1 node" if len(rows) == 1 else f"{len(rows)} nodes"
    return f"{ROOM_KEPT} on {on} for gang {key.namespace}/{key.name}, which has waited too long."


def ordinal(number: int) -> str:
    return ORDINALS[number - 1] if number <= len(ORDINALS) else "next"


def command_to_free(gang: Gang) -> str:
    """Deletes the placed members of a broken gang. Their controller makes them anew, to wait with the others."""
    names = sorted(pod.name for pod in gang.members.placed.values())
    words = names[:MOST_NAMED]
    if len(names) > MOST_NAMED and gang.selector:
        words = ["--selector", gang.selector, "--field-selector", "spec.nodeName!=,status.phase!=Succeeded"]
    command = shlex.join(["kubectl", "--namespace", gang.key.namespace, "delete", "pod", *words])
    unnamed = 0 if gang.selector else len(names) - MOST_NAMED
    return command + (f"  # and its {unnamed} other placed members" if unnamed > 0 else "")


def broken_remark(gang: Gang) -> str:
    return (
        f"{BROKEN_GANG}: {len(gang.members.placed)} of its members hold room, and it needs {gang.minimum}. "
        f"To free that room: {command_to_free(gang)}"
    )
