"""Claims, volumes, and what CSI drivers say of nodes."""

import msgspec

from scheduler_core.objects.base import Annotations, Labels, Meta, Model, Object, annotation
from scheduler_core.objects.disks import Attachment, DiskSource
from scheduler_core.objects.node import OLD_ZONE, ZONE
from scheduler_core.objects.quantity import STORAGE, Quantity, ResourceList, parse_amounts, parse_quantity
from scheduler_core.objects.selectors import LabelSelector, NodeSelector

STORAGE_API = "storage.k8s.io/v1"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"


class StorageAnnotations(Annotations, frozen=True):
    """Adds the annotations through which the scheduler and the volume controller talk."""

    bind_completed: str | None = annotation("pv.kubernetes.io/bind-completed")
    bound_by_controller: str | None = annotation(BOUND_BY_CONTROLLER)
    selected_node: str | None = annotation(SELECTED_NODE)
    storage_class: str | None = annotation("volume.beta.kubernetes.io/storage-class")
    migrated_plugins: str = msgspec.field(default="", name="storage.alpha.kubernetes.io/migrated-plugins")

    def class_name(self, in_spec: str | None) -> str:
        return (in_spec or "") if self.storage_class is None else self.storage_class


class StorageMeta(Meta):
    annotations: StorageAnnotations = msgspec.field(default_factory=StorageAnnotations)


class Phase(Model, gc=False):
    phase: str = ""


class Requests(Model, gc=False):
    requests: ResourceList = {}


class ClaimSpec(Model, gc=False):
    access_modes: tuple[str, ...] = ()
    resources: Requests = msgspec.field(default_factory=Requests)
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_name: str = ""

    def __post_init__(self) -> None:
        parse_amounts(self.resources.requests)


class ClaimTemplateMeta(Model, gc=False):
    name: str = ""
    labels: Labels = {}
    annotations: StorageAnnotations = StorageAnnotations()


class ClaimTemplate(Model, gc=False):
    """Of a StatefulSet, or of a pod's ephemeral volume."""

    metadata: ClaimTemplateMeta = msgspec.field(default_factory=ClaimTemplateMeta)
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)


class PersistentVolumeClaim(Object):
    plural = "persistentvolumeclaims"

    metadata: StorageMeta
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)
    status: Phase = msgspec.field(default_factory=Phase)

    @property
    def selected_node(self) -> str | None:
        """The node for which the claim's volume is being provisioned."""
        return self.metadata.annotations.selected_node

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and self.metadata.annotations.bind_completed is not None

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.class_name(self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return parse_quantity(STORAGE, self.spec.resources.requests.get(STORAGE, 0))


class ClaimReference(Model, gc=False):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class CsiSource(Model, gc=False):
    driver: str
    volume_handle: str


class VolumeNodeAffinity(Model, gc=False):
    required: NodeSelector | None = None


class VolumeSpec(DiskSource, kw_only=True):
    access_modes: tuple[str, ...] = ()
    capacity: ResourceList = {}
    claim_ref: ClaimReference | None = None
    csi: CsiSource | None = None
    node_affinity: VolumeNodeAffinity | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str = "Filesystem"

    def __post_init__(self) -> None:
        parse_amounts(self.capacity)


class PersistentVolume(Object):
    plural = "persistentvolumes"
    namespaced = False

    metadata: StorageMeta
    spec: VolumeSpec = msgspec.field(default_factory=VolumeSpec)
    status: Phase = msgspec.field(default_factory=Phase)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.class_name(self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return parse_quantity(STORAGE, self.spec.capacity.get(STORAGE, 0))

    @property
    def required_nodes(self) -> NodeSelector | None:
        return self.spec.node_affinity.required if self.spec.node_affinity else None

    @property
    def attachment(self) -> Attachment | None:
        if csi := self.spec.csi:
            return Attachment(csi.driver, csi.volume_handle)
        return self.spec.attachment_in_zone(self.labels.get(OLD_ZONE) or self.labels.get(ZONE, ""))

    def is_promised_to(self, claim: PersistentVolumeClaim) -> bool:
        ref = self.spec.claim_ref
        return ref is not None and f"{ref.namespace}/{ref.name}" == claim.key and ref.uid in ("", claim.metadata.uid)


class TopologyValues(Model, gc=False):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Model, gc=False):
    match_label_expressions: tuple[TopologyValues, ...] = ()


class StorageClass(Object):
    api_version = STORAGE_API
    plural = "storageclasses"
    namespaced = False

    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()
    allow_volume_expansion: bool = False

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def is_default(self) -> bool:
        annotations = self.metadata.annotations
        return "true" in (annotations.default_class, annotations.beta_default_class)


class AttachLimit(Model, gc=False):
    count: int | None = None


class NodeDriver(Model, gc=False):
    name: str
    allocatable: AttachLimit | None = None


class CSINodeSpec(Model, gc=False):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(Object):
    api_version = STORAGE_API
    plural = "csinodes"
    namespaced = False

    metadata: StorageMeta
    spec: CSINodeSpec = msgspec.field(default_factory=CSINodeSpec)


class CSIDriverSpec(Model, gc=False):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(Object):
    api_version = STORAGE_API
    plural = "csidrivers"
    namespaced = False

    spec: CSIDriverSpec = msgspec.field(default_factory=CSIDriverSpec)


class CSIStorageCapacity(Object):
    api_version = STORAGE_API
    plural = "csistoragecapacities"

    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    def __post_init__(self) -> None:
        self.largest_volume()  # A bad quantity fails here, where the decoder can say whose it is.
        self.free_bytes()

    def free_bytes(self) -> int:
        return parse_quantity(STORAGE, self.capacity or 0)

    def largest_volume(self) -> int:
        limit = self.capacity if self.maximum_volume_size is None else self.maximum_volume_size
        return parse_quantity(STORAGE, limit or 0)


class AttachmentSource(Model, gc=False):
    persistent_volume_name: str = ""


class AttachmentSpec(Model, gc=False):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = msgspec.field(default_factory=AttachmentSource)


class VolumeAttachment(Object):
    api_version = STORAGE_API
    plural = "volumeattachments"
    namespaced = False

    spec: AttachmentSpec = msgspec.field(default_factory=AttachmentSpec)
