"""Volumes that Berth has chosen for claims, before the API server shows it. Two claims never get one volume."""

from typing import NamedTuple

from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim


class VolumeChoice(NamedTuple):
    """An existing volume for a claim, or None where one is to be provisioned for the node."""

    claim: PersistentVolumeClaim
    volume: PersistentVolume | None


class VolumeHolds:
    def __init__(self) -> None:
        self._by_pod: dict[str, tuple[str, list[VolumeChoice]]] = {}
        self.claim_of_volume: dict[str, str] = {}
        self.node_of_claim: dict[str, str] = {}

    def hold(self, pod_uid: str, node: str, choices: list[VolumeChoice]) -> None:
        self._by_pod[pod_uid] = node, choices
        self._index(node, choices)

    def release(self, pod_uid: str) -> bool:
        if self._by_pod.pop(pod_uid, None) is None:
            return False
        # Another pod may share the claim, and hold the same volume.
        self.claim_of_volume, self.node_of_claim = {}, {}
        for node, choices in self._by_pod.values():
            self._index(node, choices)
        return True

    def _index(self, node: str, choices: list[VolumeChoice]) -> None:
        for claim, volume in choices:
            if volume is None:
                self.node_of_claim[claim.uid] = node
            else:
                self.claim_of_volume[volume.name] = claim.uid
