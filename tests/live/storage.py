"""Volumes that wait for their first consumer, and the part that the volume controller would play."""

from tests.builders import manifest

SIZE = {"storage": "1Gi"}
COMMON = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"]}
DRIVER = "disk.example.com"


def storage_class(provisioner=DRIVER):
    return manifest("StorageClass", "late", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")


def claim(name):
    return manifest("PersistentVolumeClaim", name, spec=COMMON | {"resources": {"requests": SIZE}})


def volume(name, **spec):
    spec = COMMON | {"capacity": SIZE, "csi": {"driver": DRIVER, "volumeHandle": name}} | spec
    return manifest("PersistentVolume", name, spec=spec, status={"phase": "Available"})


def mounting(claim_name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]


def complete_binding(plane, claim_name, volume_name):
    completed = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    plane.patch(claim(claim_name), {"metadata": completed, "spec": {"volumeName": volume_name}})
