"""Proposes edits for each rule that one node fails. A proposal may do more than is needed, and the search trims it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from scheduler_core.advice.fixes import node_edits, pod_edits
from scheduler_core.advice.fixes.edits import Edit, Edits
from scheduler_core.advice.fixes.owners import Owners
from scheduler_core.advice.fixes.requests import lower_request
from scheduler_core.advice.fixes.selectors import alternatives, labellings, selector_remedies
from scheduler_core.advice.managed import is_control_plane, is_managed_taint
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import matching_any_term, untolerated
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.hooks import Filter
from scheduler_core.objects.affinity import PodAffinityTerm
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.selectors import Requirement, compile_selector
from scheduler_core.objects.storage import PersistentVolume, StorageClass
from scheduler_core.objects.taints import CORDON
from scheduler_core.objects.workloads import workload_of
from scheduler_core.plugins.inter_pod_affinity.plugin import InterPodAffinity
from scheduler_core.plugins.node_affinity import NodeAffinity
from scheduler_core.plugins.node_label import NodeLabel
from scheduler_core.plugins.node_ports import NodePorts
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.plugins.node_unschedulable import NodeUnschedulable
from scheduler_core.plugins.pod_topology_spread import HARD, PodTopologySpread
from scheduler_core.plugins.taint_toleration import TaintToleration
from scheduler_core.plugins.volumes.claims import claims_of, waits_for_consumer
from scheduler_core.plugins.volumes.topology import reachable_from
from scheduler_core.plugins.volumes.volume_binding import VolumeBinding

Choice = list[Edits]  # Any one of these may clear an obstacle. It is empty if nothing may be advised.

PORTS = range(1024, 1 << 16)
MOST_REPLICAS = 5  # Of one workload in one topology domain. Required anti-affinity normally leaves only one.


@dataclass(frozen=True)
class RefusingNode:
    """One node that refuses a pod."""

    pod: Pod
    cluster: Cluster
    owners: Owners
    row: int
    is_new: bool

    @property
    def node(self) -> Node:
        return self.cluster.nodes[self.row]

    def choices(self, failed: list[FailedFilter]) -> list[Choice]:
        plugins = dict.fromkeys(failure.plugin for failure in failed if failure.nodes[self.row])
        return [choice for plugin in plugins for choice in list(self._against(plugin)) or [[]]]

    def _against(self, plugin: Filter) -> Iterator[Choice]:
        match plugin:
            case NodeUnschedulable() if not is_control_plane(self.node):
                yield [(node_edits.uncordon(self.node.name),)]
            case TaintToleration():
                yield from self._taints()
            case NodeAffinity():
                added = plugin.args.added_affinity.required
                if added and not matching_any_term(self.cluster.nodes, added)[self.row]:
                    yield list(labellings(self.node, alternatives(added), self.is_new))
                yield from selector_remedies(self.pod, self.cluster.nodes, self.row, self.is_new)
            case NodeLabel():
                present = [Requirement(key, "Exists") for key in plugin.args.present_labels]
                absent = [Requirement(key, "DoesNotExist") for key in plugin.args.absent_labels]
                yield list(labellings(self.node, [present + absent], self.is_new))
            case NodeResourcesFit():
                yield from self._resources(plugin)
            case NodePorts() if not self.pod.spec.host_network:
                yield [self._other_ports()]
            case PodTopologySpread():
                rules = [rule for rule in self.pod.spec.topology_spread_constraints if rule.when_unsatisfiable == HARD]
                yield [tuple(map(relax, rules)) for relax in (pod_edits.raise_skew, pod_edits.soften_spread) if rules]
            case InterPodAffinity():
                yield list(filter(None, [self._softer_affinity()]))
            case VolumeBinding() if self.is_new:
                yield from self._near_volumes()

    def _taints(self) -> Iterator[Choice]:
        node = self.node
        for taint in untolerated(node.spec.taints, self.pod.spec.tolerations, hard=True):
            if is_control_plane(node):
                yield []
            elif taint == CORDON and node.spec.unschedulable:
                yield [(node_edits.uncordon(node.name),)]
            elif is_managed_taint(taint):
                yield []
            else:
                yield [(pod_edits.tolerate(taint),), (node_edits.untaint(node.name, taint),)]

    def _resources(self, plugin: NodeResourcesFit) -> Iterator[Choice]:
        usage = self.cluster.usage
        for resource, amount in self.pod.requests.items():
            free = usage.free(resource).item(self.row)
            if free >= amount or plugin.ignores(resource):
                continue
            if self.is_new:
                needed = usage.requested(resource).item(self.row) + amount
                yield [(node_edits.enlarge(self.node.name, resource, needed),)]
            elif resource == PODS:
                yield []
            else:
                owner, limit_ranges = self.owners.of(self.pod), self.owners.limit_ranges(self.pod.namespace)
                can_change = owner.has_container if owner else lambda name: True
                edit = lower_request(self.pod, resource, free, limit_ranges, can_change)
                yield [(edit,)] if edit else []

    def _other_ports(self) -> Edits:
        neighbours = self.cluster.placed.by_row[self.row].values()
        taken = {port.number for pod in (self.pod, *neighbours) for port in pod.shape.host_ports}
        moved: dict[int, int] = {}  # By number alone, so that 53/TCP and 53/UDP stay together.
        for old in dict.fromkeys(port.number for port in self.pod.shape.host_ports):
            later = chain(range(old + 1, PORTS.stop), PORTS)
            moved[old] = next((number for number in later if number not in taken), old)
            taken.add(moved[old])
        return tuple(pod_edits.move_port(port, moved[port.number]) for port in self.pod.shape.host_ports)

    def _softer_affinity(self) -> Edits:
        affinity = self.pod.spec.affinity
        near, apart = (rules.required if rules else () for rules in (affinity.pod_affinity, affinity.pod_anti_affinity))
        edits: list[Edit] = [pod_edits.soften_affinity("pod_affinity", *numbered) for numbered in enumerate(near)]
        for index, term in enumerate(apart):
            edits.append(edit := pod_edits.soften_affinity("pod_anti_affinity", index, term))
            edits += (pod_edits.also_in(replica, edit) for replica in islice(self._replicas_near(term), MOST_REPLICAS))
        return tuple(edits)

    def _replicas_near(self, term: PodAffinityTerm) -> Iterator[Pod]:
        """Anti-affinity works both ways, so it is not enough for the pod alone to give it up."""
        workload, topology = workload_of(self.pod), self.cluster.nodes.label(term.topology_key)
        if workload is None or not (domain := topology.codes[self.row]):
            return
        selector = compile_selector(term.label_selector)
        for row in np.flatnonzero(
            (topology.codes == domain) & (self.cluster.placed.pod_counts.count(selector) > 0)
        ).tolist():
            for pod in self.cluster.placed.by_row[row].values():
                rules = pod.spec.affinity.pod_anti_affinity
                if rules and term in rules.required and workload_of(pod) == workload and selector.matches(pod.labels):
                    yield pod

    def _near_volumes(self) -> Iterator[Choice]:
        for _, claim in claims_of(self.pod, self.cluster):
            volume = self.cluster.store[PersistentVolume].get(claim.spec.volume_name)
            if volume and not reachable_from(self.cluster, volume)[self.row]:
                required = volume.spec.node_affinity and volume.spec.node_affinity.required
                yield list(labellings(self.node, alternatives(required) if required else [], is_new=True))
            elif waits_for_consumer(claim, self.cluster):
                terms = self.cluster.store[StorageClass][claim.class_name].allowed_topologies
                places = [[Requirement(one.key, "In", one.values) for one in t.match_label_expressions] for t in terms]
                if plans := list(labellings(self.node, places, is_new=True)):
                    yield plans
