"""A move as a fix: other pods are evicted, while a taint keeps their room for the pod that waits.

A cordon would keep the waiting pod out too, and once it was lifted any other pending pod could take the room.
"""

import shlex
import zlib
from urllib.parse import quote

from msgspec.structs import replace

from scheduler_core.advice.fixes.plans import MoveEdit
from scheduler_core.advice.fixes.script import Script, compact_json, json_word, pipeline
from scheduler_core.advice.fixes.steps import LiveObject, Steps
from scheduler_core.advice.moving import Move, Mover
from scheduler_core.advice.words import some
from scheduler_core.framework.fixes.edits import Cost, Edits
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.taints import Taint, Toleration

TAINT_KEY = "berth/kept-for"
MOST_NODES = 8  # That one fix clears.
WAIT_SECONDS = 600  # For a budget to allow an eviction, and for the evicted pods to end.


def kept_for(pod: Pod) -> tuple[Taint, Toleration]:
    value = f"pod-{zlib.crc32(pod.uid.encode()):08x}"  # Not its name, since every team sees a node's taints.
    return (
        Taint(key=TAINT_KEY, value=value, effect="NoSchedule"),
        Toleration(key=TAINT_KEY, operator="Equal", value=value, effect="NoSchedule"),
    )


def find_moves(mover: Mover, waiting: list[Pod]) -> Edits:
    """The moves after which each of these pods has a node. It is empty if there are none, or too many."""
    edits: list[MoveEdit] = []
    moved = {pod.uid for pod in waiting}  # No pod is moved twice.
    with mover.cluster.transaction():
        for pod in waiting:
            if mover.place(pod):
                continue
            if len(edits) == MOST_NODES or not (moves := mover.make_room(pod, lambda move: move.pod.uid not in moved)):
                return ()
            moved.update(move.pod.uid for move in moves)
            edits.append(_edit(pod, moves))
    return tuple(edits)


def _edit(waiting: Pod, moves: list[Move]) -> MoveEdit:
    node = moves[0].from_node
    gives_up = [f"{move.pod.key} is evicted and made again, probably on {move.to_node}." for move in moves]
    gives_up += (f"{move.pod.key} loses what its emptyDir holds." for move in moves if move.pod.spec.empty_dirs)
    gives_up.append(f"Meanwhile a taint keeps {node} for {waiting.name}, which gets a toleration for it.")
    return MoveEdit(
        slot=("move", waiting.uid),
        cost=Cost.MOVE,
        summary=f"move {some([move.pod.key for move in moves])} off {node}",
        gives_up=" ".join(gives_up),
        waiting=waiting,
        moves=tuple(moves),
    )


def write_move(script: Script, edit: MoveEdit) -> None:
    (taint, toleration), spec = kept_for(edit.waiting), edit.waiting.spec
    steps, waiting = Steps(script, edit.waiting.namespace), LiveObject.of(edit.waiting)
    steps.require_that_it_waits(waiting)
    for move in edit.moves:
        moved = LiveObject.of(move.pod)
        problem = f"{moved} no longer runs on {edit.node}. Ask Berth again."
        Steps(script, move.pod.namespace).require(moved, {".spec.nodeName": edit.node}, problem)
        script.checks.append(_eviction(script, move.pod, dry_run=True))
    body = steps.spec_patch(waiting, spec, replace(spec, tolerations=(*spec.tolerations, toleration))).body
    patch = script.assign("patch", json_word({"spec": body}))
    untaint = script.kubectl("taint", "node", edit.node, f"{TAINT_KEY}:NoSchedule-")
    script.change("taint", "node", edit.node, f"{TAINT_KEY}={taint.value}:NoSchedule")
    # The taint goes however the script ends. A shell runs no EXIT trap for a signal that it does not catch.
    script.changes.append(f"trap {shlex.quote(untaint)} EXIT && trap 'exit 1' HUP INT TERM")
    steps.patch(waiting, patch)
    for move in edit.moves:
        # A budget refuses the next eviction until the replacement for the last one is ready.
        script.changes.append(
            f"tries=0 && until {_eviction(script, move.pod)}; do\n"
            f"  [ $((tries += 1)) -lt {WAIT_SECONDS // 5} ] || exit 1; sleep 5; done"
        )
    scheduled = steps.kubectl("wait --for=condition=PodScheduled", *waiting.operands, timeout=f"{WAIT_SECONDS}s")
    script.changes += [scheduled, f"trap - EXIT && {untaint}"]


def _eviction(script: Script, pod: Pod, dry_run: bool = False) -> str:
    """Unlike `kubectl delete`, the eviction API honours disruption budgets."""
    options: dict[str, object] = {"preconditions": {"uid": pod.metadata.uid}} if pod.metadata.uid else {}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}
    path = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}/eviction"
    create = script.kubectl("create", raw=path + ("?dryRun=All" if dry_run else ""), filename="-")
    return pipeline(f"printf %s {shlex.quote(compact_json(body))}", f"{create} >/dev/null")
