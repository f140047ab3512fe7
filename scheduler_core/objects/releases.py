"""The Kubernetes releases that Berth knows, and how their kube-schedulers differ.

A difference is listed only if no object shows it. A new field needs no row: the API server drops a field whose feature
gate is off, so Berth honours every field that is present.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from scheduler_core.objects.base import Meta, Object
from scheduler_core.objects.node import Node

OLDEST, NEWEST = 33, 37  # Minor versions of Kubernetes 1.

_VERSION = re.compile(r"v?1\.([0-9]{1,4})(?:[-+.].*)?")  # As in 1.35, v1.35.2 and v1.35.2-eks-113cf36.


@dataclass(frozen=True)
class _Since:
    """A row of the table. Read on a release, it says whether that release has the behaviour."""

    minor: int

    def __get__(self, release: "Release", owner: type) -> bool:
        return release.minor >= self.minor


@dataclass(frozen=True)
class Release:
    """`cluster.release` is the release whose kube-scheduler Berth decides like, with its default feature gates."""

    minor: int

    # A sidecar's host ports are taken on its node, like those of the other containers.
    counts_sidecar_ports = _Since(34)
    # A refusal says "untolerated taint(s)", and no longer names the taints.
    hides_taints = _Since(34)
    # A refusal has the newer of two sentences for a ReadWriteOncePod claim that is in use.
    rewords_claim_in_use = _Since(34)
    # Preemption does not try a node that is too small for the pod, and says that it would not help there.
    passes_over_small_nodes = _Since(34)
    # DynamicResources prefers nodes that can meet the earlier entries of `firstAvailable`.
    scores_devices = _Since(35)
    # NodeResourcesFit scores an extended resource by a node's devices of the DeviceClass that backs it.
    scores_backed_resources = _Since(35)
    # For such a resource, an init container uses the devices of the containers that start after it has ended.
    init_containers_reuse_devices = _Since(35)
    # No device is allocated from a pool until all of the pool's slices are published.
    skips_incomplete_pools = _Since(35)
    # These two mend the faults of kube-scheduler's allocator that `plugins/devices/upstream_faults.py` describes.
    takes_all_devices_for_any_subrequest = _Since(36)
    gives_back_unused_counters = _Since(37)
    # A pod that waits in PreBind gets `status.nominatedNodeName`, so that autoscalers keep its node.
    nominates_during_pre_bind = _Since(35)
    # NodeDeclaredFeatures asks a node to declare that it can run `hostNetwork` with `hostUsers: false`.
    declares_user_namespaces_on_host_network = _Since(36)
    # NodeResourcesBalancedAllocation scores how the pod changes a node's balance, and not the balance that results.
    scores_change_in_balance = _Since(36)
    # ImageLocality scores the images of image volumes too.
    scores_image_volumes = _Since(36)
    # ImageLocality also counts an image volume as an image, when it works out the size that earns the full score.
    counts_image_volumes = _Since(37)
    # The status of a pod that preempts names the node and the number of victims.
    reports_preemption = _Since(37)
    # VolumeBinding scores how full the pod's new volumes would leave each node's storage.
    scores_storage_capacity = _Since(37)

    def __str__(self) -> str:
        return f"1.{self.minor}"


DEFAULT_RELEASE = Release(34)  # Where neither the API server nor any node tells its version.


def minor_of(version: str) -> int | None:
    """None if the text is not a version of Kubernetes."""
    match = _VERSION.fullmatch(version)
    return int(match[1]) if match else None


def nearest_release(version: str) -> Release:
    minor = minor_of(version)
    return DEFAULT_RELEASE if minor is None else Release(min(max(minor, OLDEST), NEWEST))


def unknown_release_warning(version: str) -> str:
    """Empty for a version that Berth knows, and for text that is not a version."""
    minor = minor_of(version)
    if minor is None or OLDEST <= minor <= NEWEST:
        return ""
    age = "newer" if minor > NEWEST else "older"
    return (
        f"Kubernetes 1.{minor} is {age} than the releases that Berth knows, which are 1.{OLDEST} to 1.{NEWEST}. "
        f"Berth decides as kube-scheduler {nearest_release(version)} does."
    )


class ServerVersion(Object):
    """The API server's answer to /version. Berth keeps it among the objects, so that every copy of a cluster has it."""

    namespaced = False

    git_version: str

    @classmethod
    def of(cls, git_version: str) -> "ServerVersion":
        return cls(metadata=Meta(name="version"), git_version=git_version)


def deciding_version(of_server: Iterable[ServerVersion], of_kubelets: Iterable[str]) -> str:
    """The server's version, or else the newest kubelet's, since no kubelet may be newer than its API server."""
    told = (each.git_version for each in of_server if minor_of(each.git_version) is not None)
    return next(told, "") or max(sorted(of_kubelets), key=lambda version: minor_of(version) or 0, default="")


def version_among(objects: Collection[Object]) -> str:
    infos = (obj.status.node_info for obj in objects if type(obj) is Node)
    servers = (obj for obj in objects if type(obj) is ServerVersion)
    return deciding_version(servers, {info.kubelet_version for info in infos if info})
