"""What a fix may do to nodes."""

import math
from functools import partial

from msgspec.structs import replace

from scheduler_core.framework.fixes.edits import Cost, Degrees, NewNode, NodeEdit
from scheduler_core.objects.node import Node, NodeSpec
from scheduler_core.objects.quantity import CPU, format_amount, is_bytes
from scheduler_core.objects.taints import CORDON, Taint

MOST_NEW_NODES = 128


def uncordon(name: str) -> NodeEdit:
    def apply(node: Node) -> Node:
        # The node controller takes its taint away with the cordon.
        return replace(node, spec=NodeSpec(taints=tuple(one for one in node.spec.taints if one.key != CORDON.key)))

    return NodeEdit(
        slot="uncordon",
        cost=Cost.UNCORDON,
        summary=f"uncordon {name}",
        gives_up=f"Any pod may then land on {name}, so first find out why it was cordoned.",
        node=name,
        apply=apply,
        kubectl=("uncordon", name),
    )


def untaint(name: str, taint: Taint) -> NodeEdit:
    def apply(node: Node) -> Node:
        return replace(node, spec=replace(node.spec, taints=tuple(one for one in node.spec.taints if one != taint)))

    return NodeEdit(
        slot=("untaint", taint),
        cost=Cost.UNTAINT,
        summary=f"remove the taint {taint} from {name}",
        gives_up=f"{name} is no longer kept for pods that tolerate {taint.key}.",
        node=name,
        apply=apply,
        kubectl=("taint", "node", name, f"{taint.key}:{taint.effect}-"),
        detail=f"without the taint {taint}",
    )


def label(target: Node, key: str, value: str | None) -> NodeEdit:
    """A value of None takes the label away."""
    name, old = target.name, target.labels.get(key)

    def apply(node: Node) -> Node:
        others = {known: held for known, held in node.labels.items() if known != key}
        return replace(node, metadata=replace(node.metadata, labels=others if value is None else others | {key: value}))

    if old is None:
        gives_up = f"Other pods that select {key}={value} may go there too, so the label must be true of {name}."
    else:
        gives_up = f"Pods that select {key}={old} lose {name}."
    return NodeEdit(
        slot=("label", key),
        cost=Cost.ADD_LABEL if old is None else Cost.CHANGE_LABEL,
        summary=f"remove the label {key} from {name}" if value is None else f"label {name} with {key}={value}",
        gives_up=gives_up,
        node=name,
        apply=apply,
        kubectl=(
            f"label{' --overwrite' if old is not None else ''}",
            "node",
            name,
            f"{key}-" if value is None else f"{key}={value}",
        ),
        detail=f"without the label {key}" if value is None else f"with {key}={value}",
    )


def enlarge(name: str, resource: str, at_least: int) -> NodeEdit:
    """Only for a node that is yet to be added. Machines come in whole cores and gibibytes."""
    unit = 1000 if resource == CPU else 1 << 30 if is_bytes(resource) else 1
    amount = math.ceil(at_least / unit) * unit
    quantity = f"{amount >> 30}Gi" if is_bytes(resource) else format_amount(resource, amount)

    def apply(node: Node) -> Node:
        return replace(node, status=replace(node.status, allocatable=node.status.allocatable | {resource: quantity}))

    detail = f"with {quantity} {resource} allocatable"
    return NodeEdit(
        slot=("size", resource), cost=Cost.NEW_NODE_DETAIL, summary=detail, node=name, apply=apply, detail=detail
    )


def add_nodes(name: str, model: str, count: int = 1) -> NewNode:
    """With no `model` to copy, they are plain workers. `name` is that of the first."""
    nodes = f"{'a' if count == 1 else count} {'' if model else 'worker '}node{'' if count == 1 else 's'}"
    machines = "a machine" if count == 1 else f"{count} machines"
    return NewNode(
        slot="add",
        cost=Cost.ADD_NODE + count - 1,
        summary=f"add {nodes} like {model}" if model else f"add {nodes}",
        gives_up=f"It costs {machines}, which your provider or autoscaler must add.",
        node=name,
        model=model,
        count=count,
        degrees=Degrees(lambda: range(count + 1, MOST_NEW_NODES + 1), partial(add_nodes, name, model)),
    )
