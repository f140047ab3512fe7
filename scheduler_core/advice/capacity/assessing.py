"""Puts the report together."""

from collections.abc import Collection, Iterator

from scheduler_core.advice.capacity.pools import rows_by_pool, schedulable_nodes, summarise_pool
from scheduler_core.advice.capacity.report import Capacity, DrainedPod, NeededNode
from scheduler_core.advice.capacity.scale_down import ScaleDown
from scheduler_core.advice.moving import Mover
from scheduler_core.advice.what_if.forecast import MissingKind
from scheduler_core.advice.words import counted, some
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from scheduler_core.objects.groups import PodDisruptionBudget
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.workloads import Workload, is_daemon
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.pace import Pace, unhurried
from scheduler_core.simulation.simulation import Simulation


def cluster_of(dump: Dump, policy: Policy, now: float, pace: Pace = unhurried) -> Cluster:
    """Manifests need admission and the controllers. The objects of a real cluster have been through both."""
    if any(not obj.metadata.uid and isinstance(obj, Pod | Workload | PodDisruptionBudget) for obj in dump.objects):
        simulation = Simulation(dump.objects, policy, now, pace, dump.kinds)
        simulation.settle()
        return simulation.cluster
    cluster = Cluster.of(dump.objects, now)
    policy.review_nodes(cluster)
    return cluster


def assess_capacity(
    cluster: Cluster,
    policy: Policy,
    listed: Collection[str],
    by: str = "",
    pace: Pace = unhurried,
    try_all: bool = False,
) -> Capacity:
    """Leaves the cluster as it was. `listed` names the kinds that it is known to hold in full."""
    if not cluster.nodes.count:
        raise BadInput("The input has no nodes.")
    rows_of, schedulable, names = rows_by_pool(cluster, by), schedulable_nodes(cluster), cluster.nodes.names
    mover = Mover(cluster, policy, pace)
    with cluster.transaction():
        refused = mover.place_waiting()  # Those that fit are about to take their room.
        devices = policy.devices_by_class(cluster)
        pools = [summarise_pool(cluster, *pool, rows, schedulable, devices) for pool, rows in rows_of.items()]
        scale_down = ScaleDown(mover, list(rows_of.values()), schedulable, pace, try_all)
        scale_down.search()
        going = set(scale_down.could_go)
        moved = [pod for row in sorted(going) for pod in cluster.placed.by_row[row].values() if not is_daemon(pod)]
    for pool, rows in zip(pools, rows_of.values(), strict=True):
        needed = [row for row in rows.tolist() if row in scale_down.needed and row not in going]
        pool.could_go = [names[row] for row in rows.tolist() if row in going]
        pool.needed = [NeededNode(names[row], scale_down.needed[row]) for row in needed]
        pool.untried = pool.nodes - len(pool.could_go) - len(needed)
    return Capacity(
        pools=pools,
        could_go=[names[row] for row in scale_down.could_go],
        moves=[
            DrainedPod(move.pod.namespace, move.pod.name, move.from_node, move.to_node)
            for row in scale_down.could_go
            for move in scale_down.moves[row]
        ],
        notes=[*_notes(refused, moved), *policy.extenders_not_asked([*refused, *moved])],
        incomplete=[
            MissingKind(kind.plural, f"The input has no {kind.plural}, {why}.")
            for kind, why in _needs(cluster, moved)
            if kind.__name__ not in listed
        ],
    )


def _notes(refused: list[Pod], moved: list[Pod]) -> Iterator[str]:
    if refused:
        yield f"The figures leave out {counted(len(refused), 'pending pod')} for which no node will do."
    if with_data := [pod.key for pod in moved if pod.spec.empty_dirs]:
        yield f"Draining the nodes that could go loses the emptyDir data of {some(with_data)}."


def _needs(cluster: Cluster, moved: list[Pod]) -> Iterator[tuple[type[Object], str]]:
    yield Pod, "so every node looks empty"
    if moved:
        yield PodDisruptionBudget, "and a budget can keep a node from being drained"
    if any(pod.claims for pod, _ in cluster.placed.by_uid.values() if pod.spec.volumes):
        yield PersistentVolumeClaim, "so no pod that mounts a claim can move"
        yield PersistentVolume, "so no pod that mounts a claim can move"
    uses = [use for pod, _ in cluster.placed.by_uid.values() for use in pod.spec.resource_claims]
    for kind in (ResourceClaim, ResourceSlice, DeviceClass) if uses else ():
        yield kind, "so the devices that pods claim cannot be counted"
    if any(use.resource_claim_template_name for use in uses):
        yield ResourceClaimTemplate, "so no pod that has a claim from a template can move"
