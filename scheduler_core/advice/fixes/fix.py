"""A fix as people and programs read it."""

from collections.abc import Iterator

import msgspec

from scheduler_core.advice.fixes.claim_copies import write_copy
from scheduler_core.advice.fixes.commands import NoCommand, PodCommand
from scheduler_core.advice.fixes.moves import write_move
from scheduler_core.advice.fixes.owners import Owners
from scheduler_core.advice.fixes.patches import Json, document, merge_patch, published_patch, within
from scheduler_core.advice.fixes.plans import (
    MoveEdit,
    ObjectEdit,
    StrategyEdit,
    edited_nodes,
    edited_replicas,
    edited_spec,
    edits_of,
)
from scheduler_core.advice.fixes.script import Script, json_word
from scheduler_core.advice.fixes.steps import LiveObject, Steps
from scheduler_core.advice.fixes.trial import TrialOutcome
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.fixes.edits import ClaimEdit, Edits, NewNode, NodeEdit, PodEdit, ReplicaEdit
from scheduler_core.objects.admission import ResourceQuota
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import replicas_of
from scheduler_core.simulation.kubelets import selects_node


class ObjectPatch(msgspec.Struct):
    kind: str
    namespace: str
    name: str
    patch: Json  # A strategic merge patch, or the whole object where it is new.


class Fix(msgspec.Struct):
    summary: str
    nodes: list[str]  # Where the pod fits once the changes are made.
    changes: list[ObjectPatch]
    gives_up: str
    command: str  # Empty where no command can make all the changes.


class FixWriter:
    """Turns plans into fixes. `cluster_flags` are the kubectl flags that name the cluster, if it is a live one."""

    def __init__(self, cluster: Cluster, owners: Owners, cluster_flags: tuple[str, ...]) -> None:
        self._cluster, self._owners, self._cluster_flags = cluster, owners, cluster_flags

    def describe(
        self,
        plan: Edits,
        nodes: list[str],
        pod: Pod | None = None,
        template: bool = False,
        outcome: TrialOutcome | None = None,
    ) -> Fix:
        """`template` says that the pod does not exist, and stands for its workload's template."""
        new = next(iter(edits_of(NewNode, plan)), None)
        details = [edit.detail for edit in edits_of(NodeEdit, plan) if new]
        steps = [edit for edit in plan if edit.summary and not (new and isinstance(edit, NodeEdit))]
        summary = _listed([", ".join([edit.summary, *details]) if edit is new else edit.summary for edit in steps])
        script, has_command = Script(self._cluster_flags), new is None
        gives_up = [*(edit.gives_up for edit in steps), *self._daemons_that_stop(plan)]
        for name in dict.fromkeys(edit.node for edit in steps if isinstance(edit, NodeEdit)):
            # Without flags the command goes to the shell's current context, where another node may have this name.
            if not self._cluster_flags and (node := self._cluster.nodes.get(name)) and node.metadata.uid:
                problem = f"The node {name} here is not the one that Berth saw. Check kubectl's context."
                Steps(script, "").require(LiveObject.of(node), {}, problem)
        for edit in steps:
            if isinstance(edit, NodeEdit):
                script.change(*edit.kubectl)
            elif isinstance(edit, MoveEdit):
                write_move(script, edit)
            elif isinstance(edit, ClaimEdit):
                write_copy(script, edit)
        if pod:
            try:
                gives_up += self._write_for_workload(script, plan, pod, template)
            except NoCommand as reason:
                gives_up.append(str(reason))
                has_command = False
        if pod and outcome:
            gives_up += self._disturbed(pod, outcome)
        return Fix(
            summary=summary[0].upper() + summary[1:],
            nodes=nodes,
            changes=list(self._changes(plan, pod, template)),
            gives_up=" ".join(filter(None, dict.fromkeys(gives_up))),
            command=str(script) if has_command else "",
        )

    def _write_for_workload(self, script: Script, plan: Edits, pod: Pod, template: bool) -> list[str]:
        steps, owner, edits = Steps(script, pod.namespace), self._owners.of(pod), edits_of(PodEdit, plan)
        for change in edits_of(ObjectEdit, plan):
            target = LiveObject.of(change.edited)
            if change.patch is None:
                script.checks.append(steps.kubectl("create", *target.operands, dry_run="server"))
                script.changes.append(steps.kubectl("create", *target.operands))
            else:
                steps.require(target, {}, f"{target} has changed. Ask Berth again.")
                steps.patch(target, script.assign("patch", json_word(change.patch)))
        if owner and edits_of(ObjectEdit, plan) and owner.workload and owner.workload.metadata.uid:
            makers = [one for one in self._owners.replica_sets(owner) if replicas_of(one) and one.status.conditions]
            for maker in makers if owner.ref.kind == "Deployment" else [owner.workload]:
                steps.wake(LiveObject.of(maker))
        strategy = next((edit.patch for edit in edits_of(StrategyEdit, plan)), {})
        if not (edits or strategy):
            return []
        quotas, follow = self._owners.in_namespace(ResourceQuota, pod.namespace), bool(edits_of(ReplicaEdit, plan))
        is_manifest = template and not (owner and owner.workload and owner.workload.metadata.uid)
        gives_up = PodCommand(steps, pod, owner, edits, quotas, not template, is_manifest, follow, strategy).write()
        if template and owner and not owner.uid:
            gives_up.append("Make this change in the manifest, or run the command once that is applied.")
        return gives_up

    def _disturbed(self, pod: Pod, outcome: TrialOutcome) -> Iterator[str]:
        if (owner := self._owners.of(pod)) and outcome.restarted:
            workload, names = f"{owner.ref.kind} {owner.ref.name}", ", ".join(outcome.restarted)
            where = "" if owner.ref.kind == "DaemonSet" else ", perhaps on other nodes"
            yield f"These running pods of {workload} restart{where}: {names}."
        if outcome.preempted:
            yield f"These pods of lower priority are preempted on the way: {', '.join(outcome.preempted)}."

    def _changes(self, plan: Edits, pod: Pod | None, template: bool) -> Iterator[ObjectPatch]:
        cluster, owner = self._cluster, self._owners.of(pod) if pod else None
        for node in edited_nodes(cluster, plan):
            yield _node_change(cluster.nodes.get(node.name), node)
        if pod and edits_of(PodEdit, plan):
            kind, namespace, name = owner.ref if owner and template else ("Pod", pod.namespace, pod.name)
            old = owner.template if template and owner and owner.template else pod.spec
            old = Pod(metadata=pod.metadata, spec=old).spec
            yield ObjectPatch(kind, namespace, name, within(kind, published_patch(old, edited_spec(old, plan))))
        for replica in edited_replicas(cluster, plan):
            patch = published_patch(cluster.pods[replica.uid].spec, replica.spec)
            yield ObjectPatch("Pod", replica.namespace, replica.name, within("Pod", patch))
        for edit in plan:
            if isinstance(edit, StrategyEdit) and owner:
                yield ObjectPatch(*owner.ref, {"spec": edit.patch})
            elif isinstance(edit, MoveEdit):
                for moved, _, to_node in edit.moves:
                    yield ObjectPatch("Pod", moved.namespace, moved.name, {"spec": {"nodeName": to_node}})
            elif isinstance(edit, ObjectEdit | ClaimEdit):
                obj, given = (edit.edited, edit.patch) if isinstance(edit, ObjectEdit) else (edit.copy, None)
                kind = obj.group_kind().kind
                patch = given or {"apiVersion": obj.api_version, "kind": kind} | document(obj)
                yield ObjectPatch(kind, obj.namespace, obj.name, patch)

    def _daemons_that_stop(self, plan: Edits) -> Iterator[str]:
        """A DaemonSet deletes its pod from a node whose labels it no longer selects."""
        cluster = self._cluster
        for node in edited_nodes(cluster, plan):
            if (old := cluster.nodes.get(node.name)) and old.labels != node.labels:
                for pod in cluster.placed.by_row[cluster.nodes.row_of[node.name]].values():
                    if (owner := pod.controller) and owner.kind == "DaemonSet":
                        # The pod's own node affinity only names its node, so the template's is the one to ask.
                        spec = ((daemon_set := self._owners.of(pod)) and daemon_set.template) or pod.spec
                        if selects_node(spec, old) and not selects_node(spec, node):
                            yield f"The pod {pod.key} stops, since its DaemonSet no longer selects {node.name}."


def _listed(steps: list[str]) -> str:
    return steps[0] if len(steps) == 1 else f"{', '.join(steps[:-1])}, and {steps[-1]}"


def _node_change(old: Node | None, new: Node) -> ObjectPatch:
    if old:
        return ObjectPatch("Node", "", new.name, merge_patch(_node_document(old), _node_document(new)))
    whole: Json = {"apiVersion": Node.api_version, "kind": "Node"} | _node_document(new)
    whole["status"]["capacity"] = whole["status"].get("allocatable", {})
    return ObjectPatch("Node", "", new.name, whole)


def _node_document(node: Node) -> Json:
    fields: Json = document(node)
    fields["metadata"].setdefault("labels", {})  # So that a patch that removes the last label names that label.
    return fields
