"""A fix as people and programs read it."""

import shlex

import msgspec

from scheduler_core.advice.fixes.edits import Edits, NewNode, NodeEdit
from scheduler_core.advice.fixes.kubectl import Command, arguments, pod_command, within
from scheduler_core.advice.fixes.patches import Json, document, merge_patch, spec_patch
from scheduler_core.advice.fixes.trial import edited_nodes, edited_pod, edited_replicas
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import workload_of


class ObjectChange(msgspec.Struct):
    kind: str
    namespace: str
    name: str
    patch: Json  # A JSON merge patch, or the whole object where it is new.


class Fix(msgspec.Struct):
    summary: str
    nodes: list[str]  # Where the pod fits once the changes are made.
    changes: list[ObjectChange]
    gives_up: str
    command: str


def describe(plan: Edits, nodes: list[str], cluster: Cluster, pod: Pod | None = None, template: bool = False) -> Fix:
    """`template` says that the pod does not exist, and stands for its workload's template."""
    new = next((edit for edit in plan if isinstance(edit, NewNode)), None)
    details = [edit.detail for edit in plan if new and isinstance(edit, NodeEdit)]
    steps = [edit for edit in plan if not (new and isinstance(edit, NodeEdit))]
    summary = _listed([", ".join([edit.summary, *details]) if edit is new else edit.summary for edit in steps])

    changes = [_node_change(cluster.nodes.get(node.name), node) for node in edited_nodes(cluster, plan)]
    commands = [Command(shlex.join(edit.kubectl)) for edit in steps if isinstance(edit, NodeEdit)]
    if new:
        commands.append(Command(shlex.join(arguments("describe", "node", new.model))))
    if pod and (edited := edited_pod(pod, plan)) is not pod:
        kind, namespace, name = (template and workload_of(pod)) or ("Pod", pod.namespace, pod.name)
        changes.append(ObjectChange(kind, namespace, name, within(kind, spec_patch(pod.spec, edited.spec))))
        commands.append(pod_command(pod, edited, exists=not template))
    for replica in edited_replicas(cluster, plan):
        patch = within("Pod", spec_patch(cluster.pods[replica.uid].spec, replica.spec))
        changes.append(ObjectChange("Pod", replica.namespace, replica.name, patch))
    costs = [*(edit.gives_up for edit in steps), *(command.caveat for command in commands)]
    return Fix(
        summary=summary[0].upper() + summary[1:],
        nodes=nodes,
        changes=changes,
        gives_up=" ".join(filter(None, dict.fromkeys(costs))),
        command=" && ".join(command.line for command in commands),
    )


def _listed(steps: list[str]) -> str:
    return steps[0] if len(steps) == 1 else f"{', '.join(steps[:-1])}, and {steps[-1]}"


def _node_change(old: Node | None, new: Node) -> ObjectChange:
    if old:
        return ObjectChange("Node", "", new.name, merge_patch(_node_document(old), _node_document(new)))
    whole: Json = {"apiVersion": Node.api_version, "kind": "Node"} | _node_document(new)
    whole["status"]["capacity"] = whole["status"].get("allocatable", {})
    return ObjectChange("Node", "", new.name, whole)


def _node_document(node: Node) -> Json:
    fields: Json = document(node)
    fields["metadata"].setdefault("labels", {})  # So that taking away the last label names that label.
    return fields
