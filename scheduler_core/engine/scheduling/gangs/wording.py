"""The sentences that say why a gang waits."""

import shlex

import numpy as np

from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.quantity import PODS, format_amounts

ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
MOST_NAMED = 20  # Pods in one command, which goes into the status of every waiting member.


def what_it_needs(verdict: Verdict) -> str:
    """Continues a sentence about a member that did not fit."""
    if verdict.fits:
        return "fits only outside the topology domains that have the most room"
    if verdict.pod_fault or not verdict.cluster.nodes.count:
        return f"is refused: {verdict.cause}"
    narrowing = verdict.narrowing
    resource = narrowing.main_obstacle.rejection.lacks
    if resource and resource != PODS:
        free, needed = verdict.infos.free(resource), verdict.pod.requests[resource]
        most = int(np.max(free[narrowing.left], initial=0))
        if most < needed:
            wanted, left = format_amounts(resource, needed, most)
            unit = ("GPU" if needed == 1 else "GPUs") if resource.endswith("/gpu") else resource
            where = "a node" if np.count_nonzero(narrowing.left) == verdict.cluster.nodes.count else "a node it can use"
            return f"needs {wanted} {unit} and the most free on {where} is {left}"
    return f"fits on no node: {verdict.cause}"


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
        f"The gang is broken: {len(gang.members.placed)} of its members hold room, and it needs {gang.minimum}. "
        f"To free that room: {command_to_free(gang)}"
    )
