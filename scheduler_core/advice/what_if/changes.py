"""Makes a scenario's changes in the sandbox, as the people and controllers involved would."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, islice

from msgspec.structs import replace

from scheduler_core.advice.machines import daemon_for, is_daemon, node_like, unused_names
from scheduler_core.advice.rehearsal import Simulation
from scheduler_core.advice.what_if.controllers import Controllers
from scheduler_core.advice.what_if.forecast import Origin
from scheduler_core.advice.what_if.naming import find_node, find_place, find_workload
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.engine.scheduling.preemption.budgets import Budgets, overspent
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.files.rollout import daemons
from scheduler_core.objects.base import Condition
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.taints import CORDON, UNREACHABLE, Taint
from scheduler_core.objects.workloads import workload_of

MOST_BUDGETS_NAMED = 10
_SILENT = Condition(type="Ready", status="Unknown", message="Kubelet stopped posting node status.")


class Changes:
    def __init__(self, rehearsal: Simulation, controllers: Controllers) -> None:
        self._world, self._cluster, self._controllers = rehearsal.world, rehearsal.cluster, controllers
        self.notes: list[str] = []

    def make(self, scenario: Scenario, manifest: Dump | None) -> None:
        for model, number in scenario.add:
            self._add_nodes(find_node(self._cluster, model), number)
        if manifest:
            self._apply(manifest)
        for workload, replicas in scenario.scale:
            self._scale(workload, replicas)
        for place in scenario.lose:
            self._lose(find_place(self._cluster, place))
        self._drain([find_node(self._cluster, name) for name in dict.fromkeys(scenario.drain)])

    def _pods_on(self, nodes: list[Node]) -> list[Pod]:
        by_row, row_of = self._cluster.placed.by_row, self._cluster.nodes.row_of
        return [pod for node in nodes for pod in by_row[row_of[node.name]].values() if not pod.deleting]

    def _add_nodes(self, model: Node, number: int) -> None:
        own = [pod for pod in self._pods_on([model]) if is_daemon(pod)]
        for name in islice(unused_names(f"{model.name}-new", self._cluster.nodes.row_of), number):
            self._controllers.join(node_like(model, name), [daemon_for(pod, name) for pod in own])

    def _drain(self, nodes: list[Node]) -> None:
        for node in nodes:
            self._world.put(replace(node, spec=replace(node.spec, unschedulable=True, taints=_with(node, CORDON))))
        evicted = [pod for pod in self._pods_on(nodes) if not is_daemon(pod)]
        waits = Counter(
            key for keys in overspent(evicted, Budgets(self._cluster).by_namespace()).values() for key in keys
        )
        for budget, pods in waits.most_common(MOST_BUDGETS_NAMED):
            self.notes.append(
                f"The disruption budget {budget} holds back {pods:,} of the evictions until it allows more. "
                "If its pods cannot become ready elsewhere, the drain never ends."
            )
        self._displace(evicted)

    def _lose(self, nodes: list[Node]) -> None:
        """The nodes stay, unreachable, as they do in an outage: topology spread still counts their zone."""
        for node in nodes:
            spec = replace(node.spec, taints=_with(node, UNREACHABLE, replace(UNREACHABLE, effect="NoExecute")))
            self._world.put(replace(node, spec=spec, status=replace(node.status, conditions=(_SILENT,))))
        pods = self._pods_on(nodes)
        if stateful := sum(bool(pod.controller and pod.controller.kind == "StatefulSet") for pod in pods):
            self.notes.append(
                f"StatefulSets own {stateful:,} of the pods in the outage. They replace a pod only once it, "
                "or its Node, is deleted by force, which this answer takes as done."
            )
        self._displace(pods)

    def _displace(self, pods: list[Pod]) -> None:
        self._controllers.expect(sum(not is_daemon(pod) for pod in pods))
        for pod in pods:
            self._controllers.replace(pod, Origin.DISPLACED)

    def _scale(self, wanted: str, replicas: int) -> None:
        ref, pods = find_workload(self._cluster, wanted)
        if is_daemon(newest := pods[-1]):
            raise BadInput(f"{ref} runs a pod on each node, and cannot be scaled.")
        # A StatefulSet gives up its highest ordinals, and other controllers their pending and then their newest pods.
        pods.sort(key=(lambda pod: (len(pod.name), pod.name)) if ref.kind == "StatefulSet" else lambda pod: pod.pending)
        for pod in pods[replicas:]:
            self._controllers.delete(pod)
        self._controllers.expect(more := max(replicas - len(pods), 0))
        for name in islice(self.replica_names(newest), more):
            self._controllers.add_copy(newest, name)

    def replica_names(self, model: Pod) -> Iterator[str]:
        ref = workload_of(model)
        stem = ref.name if ref and ref.kind == "StatefulSet" else f"{ref.name if ref else model.name}-new"
        names = (f"{stem}-{number}" for number in count())
        return (name for name in names if self._world.get(Pod, f"{model.namespace}/{name}") is None)

    def _apply(self, manifest: Dump) -> None:
        """A workload that exists is rolled out to its end: its old pods go, and its new ones come."""
        controllers, running = self._controllers, defaultdict(list)
        self.notes += [f"The {kind} {name} is not known, and is left out." for kind, name in sorted(manifest.unknown)]
        for pod in self._world.all(Pod):
            running[workload_of(pod)].append(pod)
        wanted = {workload: workload.wanted_in_place_of(running[workload.ref]) for workload in manifest.workloads}
        controllers.expect(len(manifest.pods) + sum(wanted.values()))
        for obj in manifest.objects:
            if isinstance(obj, Pod):
                controllers.add(obj)
            elif not (
                isinstance(obj, PersistentVolume | PersistentVolumeClaim) and self._world.get(type(obj), obj.key)
            ):
                self._world.put(obj)  # Applying a claim again does not part it from its volume.
        for workload, replicas in wanted.items():
            for pod in running[workload.ref]:
                controllers.delete(pod)
            if workload.kind == "DaemonSet":
                made = daemons(workload, self._world.all(Node))
            else:
                free = (f"{workload.manifest.name}-new-{number}" for number in range(replicas))
                made = workload.replicas(replicas) if workload.kind == "StatefulSet" else workload.named(free)
            for obj in made.needs:
                self._world.put(obj)
            for pod in made.pods:
                controllers.add(pod)


def _with(node: Node, *taints: Taint) -> tuple[Taint, ...]:
    return tuple(dict.fromkeys((*node.spec.taints, *taints)))
