"""A fix as people and programs read it."""

from collections.abc import Iterator

import msgspec

from scheduler_core.advice.fixes.commands import NoCommand, PodCommand
from scheduler_core.advice.fixes.edits import Edits, NewNode, NodeEdit, PodEdit, ReplicaEdit
from scheduler_core.advice.fixes.owners import Owners
from scheduler_core.advice.fixes.patches import Json, document, merge_patch, published_patch, within
from scheduler_core.advice.fixes.script import Script
from scheduler_core.advice.fixes.selectors import accepts_labels
from scheduler_core.advice.fixes.steps import Steps
from scheduler_core.advice.fixes.trial import edited_nodes, edited_pod, edited_replicas
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod


class ObjectChange(msgspec.Struct):
    kind: str
    namespace: str
    name: str
    patch: Json  # A strategic merge patch, or the whole object where it is new.


class Fix(msgspec.Struct):
    summary: str
    nodes: list[str]  # Where the pod fits once the changes are made.
    changes: list[ObjectChange]
    gives_up: str
    command: str  # Empty where no command can make all the changes.


class FixWriter:
    """Turns plans into fixes. `cluster_flags` are the kubectl flags that name the cluster, if it is a live one."""

    def __init__(self, cluster: Cluster, owners: Owners, cluster_flags: tuple[str, ...]) -> None:
        self._cluster, self._owners, self._cluster_flags = cluster, owners, cluster_flags

    def describe(self, plan: Edits, nodes: list[str], pod: Pod | None = None, template: bool = False) -> Fix:
        """`template` says that the pod does not exist, and stands for its workload's template."""
        new = next((edit for edit in plan if isinstance(edit, NewNode)), None)
        details = [edit.detail for edit in plan if new and isinstance(edit, NodeEdit)]
        steps = [edit for edit in plan if not (new and isinstance(edit, NodeEdit))]
        summary = _listed([", ".join([edit.summary, *details]) if edit is new else edit.summary for edit in steps])

        script, has_command = Script(self._cluster_flags), new is None
        gives_up = [*(edit.gives_up for edit in steps), *self._daemons_that_stop(plan)]
        for edit in steps:
            if isinstance(edit, NodeEdit):
                script.change(*edit.kubectl)
        if pod and (edits := [edit for edit in plan if isinstance(edit, PodEdit)]):
            owner, quotas = self._owners.of(pod), self._owners.quotas(pod.namespace)
            follow = any(isinstance(edit, ReplicaEdit) for edit in plan)
            command = PodCommand(Steps(script, pod.namespace), pod, owner, edits, quotas, not template, follow)
            try:
                gives_up += command.write()
                if template and owner and not owner.uid:
                    gives_up.append("Make this change in the manifest, or run the command once that is applied.")
            except NoCommand as reason:
                gives_up.append(str(reason))
                has_command = False
        return Fix(
            summary=summary[0].upper() + summary[1:],
            nodes=nodes,
            changes=list(self._changes(plan, pod, template)),
            gives_up=" ".join(filter(None, dict.fromkeys(gives_up))),
            command=str(script) if has_command else "",
        )

    def _changes(self, plan: Edits, pod: Pod | None, template: bool) -> Iterator[ObjectChange]:
        cluster = self._cluster
        for node in edited_nodes(cluster, plan):
            yield _node_change(cluster.nodes.get(node.name), node)
        if pod and any(isinstance(edit, PodEdit) for edit in plan):
            owner = self._owners.of(pod) if template else None
            kind, namespace, name = owner.ref if owner else ("Pod", pod.namespace, pod.name)
            old = Pod(metadata=pod.metadata, spec=owner.template) if owner and owner.template else pod
            patch = published_patch(old.spec, edited_pod(old, plan).spec)
            yield ObjectChange(kind, namespace, name, within(kind, patch))
        for replica in edited_replicas(cluster, plan):
            patch = published_patch(cluster.pods[replica.uid].spec, replica.spec)
            yield ObjectChange("Pod", replica.namespace, replica.name, within("Pod", patch))

    def _daemons_that_stop(self, plan: Edits) -> Iterator[str]:
        """A DaemonSet deletes its pod from a node whose labels it no longer selects."""
        cluster = self._cluster
        for node in edited_nodes(cluster, plan):
            if (old := cluster.nodes.get(node.name)) and old.labels != node.labels:
                for pod in cluster.placed.by_row[cluster.nodes.row_of[node.name]].values():
                    if (owner := pod.controller) and owner.kind == "DaemonSet":
                        # The pod's own node affinity only names its node, so the template's is the one to ask.
                        spec = ((daemon_set := self._owners.of(pod)) and daemon_set.template) or pod.spec
                        if accepts_labels(spec, old.labels) and not accepts_labels(spec, node.labels):
                            yield f"The pod {pod.key} stops, since its DaemonSet no longer selects {node.name}."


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
    fields["metadata"].setdefault("labels", {})  # So that a patch that removes the last label names that label.
    return fields
