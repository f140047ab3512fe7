"""The in-tree disks that a pod or a PersistentVolume can name directly."""

from typing import NamedTuple

import msgspec

from scheduler_core.objects.base import Model


class GceDisk(Model, gc=False):
    pd_name: str
    read_only: bool = False


class DiskById(Model, gc=False):
    volume_id: str = msgspec.field(name="volumeID")


class AzureDisk(Model, gc=False):
    disk_uri: str = msgspec.field(name="diskURI")


class IscsiDisk(Model, gc=False):
    iqn: str
    read_only: bool = False


class RbdDisk(Model, gc=False):
    image: str
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    read_only: bool = False


class Attachment(NamedTuple):
    """A volume as a node's attach limit counts it."""

    driver: str
    handle: str
    in_tree_plugin: str = ""  # The plugin that the driver has replaced, for a volume that still names it.


class ExclusiveDisk(NamedTuple):
    """Two pods on one node may mount the same disk only if both can share it."""

    name: str
    shareable: bool


MIGRATED_DRIVERS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}


class DiskSource(Model, gc=False):
    gce_persistent_disk: GceDisk | None = None
    aws_elastic_block_store: DiskById | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskById | None = None
    portworx_volume: DiskById | None = None
    iscsi: IscsiDisk | None = None
    rbd: RbdDisk | None = None

    @property
    def in_tree_attachment(self) -> Attachment | None:
        """For a disk that a pod names, which has no zone label."""
        return self.attachment_in_zone("")

    def attachment_in_zone(self, zone_label: str) -> Attachment | None:
        """The handle is spelt as the disk's CSI driver spells it, so that two spellings of one disk count once."""
        gce, ebs = self.gce_persistent_disk, self.aws_elastic_block_store
        for plugin, handle in (
            ("kubernetes.io/gce-pd", gce and _gce_handle(gce.pd_name, zone_label)),
            ("kubernetes.io/aws-ebs", ebs and _ebs_handle(ebs.volume_id)),
            ("kubernetes.io/azure-disk", self.azure_disk and self.azure_disk.disk_uri),
            ("kubernetes.io/cinder", self.cinder and self.cinder.volume_id),
            ("kubernetes.io/portworx-volume", self.portworx_volume and self.portworx_volume.volume_id),
        ):
            if handle:
                return Attachment(MIGRATED_DRIVERS[plugin], handle, plugin)
        return None

    @property
    def exclusive_disks(self) -> list[ExclusiveDisk]:
        if gce := self.gce_persistent_disk:
            return [ExclusiveDisk(f"GCE disk {gce.pd_name}", gce.read_only)]
        if ebs := self.aws_elastic_block_store:
            return [ExclusiveDisk(f"EBS volume {ebs.volume_id}", shareable=False)]
        if iscsi := self.iscsi:
            return [ExclusiveDisk(f"iSCSI target {iscsi.iqn}", iscsi.read_only)]
        if rbd := self.rbd:
            return [ExclusiveDisk(f"RBD image {rbd.pool}/{rbd.image} at {at}", rbd.read_only) for at in rbd.monitors]
        return []


def _ebs_handle(volume_id: str) -> str:
    """`aws://ZONE/vol-1`, `aws:///vol-1` and `vol-1` are one volume."""
    return volume_id.rstrip("/").rpartition("/")[2] if volume_id.startswith("aws://") else volume_id


def _gce_handle(name: str, zone_label: str) -> str:
    """Disks in two zones may have one name. A regional disk's label lists its zones: `us-east1-b__us-east1-c`."""
    zone, regional, _ = zone_label.partition("__")
    location = f"regions/{zone.rpartition('-')[0]}" if regional else f"zones/{zone or 'UNSPECIFIED'}"
    return f"projects/UNSPECIFIED/{location}/disks/{name}"
