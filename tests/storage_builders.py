"""Short ways to write claims, volumes and classes."""

from scheduler_core.objects.node import ZONE
from tests.builders import manifest, requirement

DRIVER = "disks.example.com"


def mounts(*claims):
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(claims)]


def claim(name, *, volume=None, storage_class="", size="1Gi", mode="ReadWriteOnce", meta=None, **spec):
    spec |= {"accessModes": [mode], "resources": {"requests": {"storage": size}}, "storageClassName": storage_class}
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}} if volume else {}
    return manifest("PersistentVolumeClaim", name, meta=bound | (meta or {}), spec=spec | {"volumeName": volume or ""})


def volume(name, *, zone=None, claim=None, storage_class="", size="1Gi", mode="ReadWriteOnce", labels=None):
    spec = {"accessModes": [mode], "capacity": {"storage": size}, "storageClassName": storage_class}
    spec["csi"] = {"driver": DRIVER, "volumeHandle": name}
    if zone:
        spec["nodeAffinity"] = {
            "required": {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", zone)]}]}
        }
    if claim:
        spec["claimRef"] = {"namespace": "default", "name": claim}
    return manifest(
        "PersistentVolume", name, labels=labels, spec=spec, status={"phase": "Bound" if claim else "Available"}
    )


def late_class(name, *, provisioner=DRIVER, zones=()):
    """A class whose claims wait for their first consumer."""
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}] if zones else []
    mode = "WaitForFirstConsumer"
    return manifest("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=topologies)


def csi_node(name, limit, driver=DRIVER, **meta):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]
    return manifest("CSINode", name, meta=meta, spec={"drivers": drivers})
