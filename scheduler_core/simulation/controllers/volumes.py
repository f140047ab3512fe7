"""The volume controller, the controller of ephemeral claims, and a provisioner for every storage class."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from scheduler_core.objects.node import HOSTNAME, ZONE, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import STORAGE
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector, compile_selector
from scheduler_core.objects.storage import (
    ClaimReference,
    CsiSource,
    PersistentVolume,
    PersistentVolumeClaim,
    Phase,
    StorageClass,
    StorageMeta,
    VolumeNodeAffinity,
    VolumeSpec,
)
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.api_server import ApiServer
from scheduler_core.simulation.templates import ephemeral_claims
from scheduler_core.simulation.world import WorkQueue

PROVISION_SECONDS = 2.0
_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
_BOUND = Phase(phase="Bound")


def _claim_of(volume: PersistentVolume) -> str:
    """The key of the claim to which the volume is promised. It is empty for a free volume."""
    ref = volume.spec.claim_ref
    return f"{ref.namespace}/{ref.name}" if ref else ""


class VolumeController:
    """It acts on changes only. A claim that is Pending in the input is so for a reason that Berth may not see."""

    def __init__(self, server: ApiServer) -> None:
        self._server, self._world = server, server.world
        self._queue = WorkQueue(self._world, self._sync)
        self._world.watch(PersistentVolumeClaim, self._claim_changed)
        self._world.watch(PersistentVolume, self._supply_changed)
        self._world.watch(StorageClass, self._supply_changed)
        self._world.watch(Pod, self._pod_changed)

    def _claim_changed(self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None) -> None:
        if new and not new.bound:
            self._queue.add(new.key)

    def _supply_changed(self, old: object, new: PersistentVolume | StorageClass | None) -> None:
        if isinstance(new, PersistentVolume) and new.spec.claim_ref:
            self._queue.add(_claim_of(new))
        elif new and old is None:
            class_name = new.class_name if isinstance(new, PersistentVolume) else new.name
            for claim in self._world.find(PersistentVolumeClaim, _class_awaited, class_name):
                self._queue.add(claim.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and old is None and new.spec.volumes:
            self._world.later(0, partial(self.create_ephemeral_claims, new))
        elif old and new is None and old.spec.volumes:
            for claim in self._world.owned_by(WorkloadRef.of(old), PersistentVolumeClaim):
                self._world.later(0, partial(self._delete_with_volume, claim))

    def create_ephemeral_claims(self, pod: Pod) -> None:
        for claim in ephemeral_claims(pod):
            with suppress(Forbidden):  # The pod then waits for its claim, and the scheduler says so.
                self._server.create(claim)

    def _delete_with_volume(self, claim: PersistentVolumeClaim) -> None:
        self._world.delete(claim)
        for volume in self._world.find(PersistentVolume, _claim_of, claim.key):
            self._world.delete(volume)

    def _sync(self, key: str) -> None:
        claim = self._world.get(PersistentVolumeClaim, key)
        if claim is None or claim.bound:
            return
        storage_class = self._world.get(StorageClass, claim.class_name)
        waits = storage_class is not None and storage_class.volume_binding_mode == "WaitForFirstConsumer"
        if volume := self._volume_for(claim, waits):
            self._bind(claim, volume)
        elif storage_class and storage_class.provisioner not in _NO_PROVISIONER and not claim.spec.volume_name:
            if not waits:
                self._provision(claim, storage_class, None)
            elif node := self._world.get(Node, claim.metadata.annotations.selected_node or ""):
                self._world.later(PROVISION_SECONDS, partial(self._provision, claim, storage_class, node))

    def _volume_for(self, claim: PersistentVolumeClaim, waits: bool) -> PersistentVolume | None:
        """The one that the claim names or is promised, or else the smallest free one that will do."""
        if claim.spec.volume_name:
            named = self._world.get(PersistentVolume, claim.spec.volume_name)
            return named if named and (not named.spec.claim_ref or named.is_promised_to(claim)) else None
        volumes = [one for one in self._world.find(PersistentVolume, _claim_of, claim.key) if one.is_promised_to(claim)]
        if not (volumes or waits):  # For a claim that waits, the scheduler chooses.
            volumes = [one for one in self._world.find(PersistentVolume, _claim_of, "") if _suits(one, claim)]
        return min(volumes, key=lambda volume: (volume.size, volume.name), default=None)

    def _bind(self, claim: PersistentVolumeClaim, volume: PersistentVolume) -> None:
        reference = ClaimReference(namespace=claim.namespace, name=claim.name, uid=claim.metadata.uid)
        self._world.put(replace(volume, spec=replace(volume.spec, claim_ref=reference), status=_BOUND))
        meta = replace(claim.metadata, annotations=replace(claim.metadata.annotations, bind_completed="yes"))
        self._world.put(replace(claim, metadata=meta, spec=replace(claim.spec, volume_name=volume.name), status=_BOUND))

    def _provision(self, claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node | None) -> None:
        if (current := self._world.current(claim)) is None or current.bound:
            return
        name, terms = self._server.generate_name("pvc", PersistentVolume), _reach(storage_class, node)
        spec = VolumeSpec(
            access_modes=claim.spec.access_modes,
            capacity={STORAGE: claim.size},
            csi=CsiSource(driver=storage_class.provisioner, volume_handle=name),
            node_affinity=VolumeNodeAffinity(required=NodeSelector(terms)) if terms else None,
            storage_class_name=storage_class.name,
            volume_mode=claim.spec.volume_mode,
        )
        self._bind(current, PersistentVolume(metadata=StorageMeta(name=name), spec=spec))


def _class_awaited(claim: PersistentVolumeClaim) -> str | None:
    return None if claim.bound else claim.class_name


def _suits(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    wanted, offered = claim.spec, volume.spec
    return (
        volume.status.phase == "Available"
        and not volume.deleting
        and (volume.class_name, offered.volume_mode) == (claim.class_name, wanted.volume_mode)
        and volume.size >= claim.size
        and set(wanted.access_modes) <= set(offered.access_modes)
        and (wanted.selector is None or compile_selector(wanted.selector).matches(volume.labels))
    )


def _reach(storage_class: StorageClass, node: Node | None) -> tuple[NodeSelectorTerm, ...]:
    """The node's zone or, where there are no zones, the node. Without a node, wherever the class allows."""
    if node is None:
        return tuple(
            NodeSelectorTerm(tuple(Requirement(one.key, "In", one.values) for one in term.match_label_expressions))
            for term in storage_class.allowed_topologies
        )
    key = next((key for key in (ZONE, HOSTNAME) if key in node.labels), None)
    return (NodeSelectorTerm(Selector.of({key: node.labels[key]}).requirements),) if key else ()
