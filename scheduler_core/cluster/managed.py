"""The nodes, taints and labels that no fix may touch, because a controller or the kubelet is in charge of them."""

import re

from scheduler_core.cluster.health import readiness_taint
from scheduler_core.objects.node import Node
from scheduler_core.objects.taints import Taint

_CONTROL_PLANE = re.compile(r"node-role\.kubernetes\.io/(control-?plane|master|etcd)")
_LEAVING = re.compile(
    r"(ToBeDeletedBy|DeletionCandidateOf)ClusterAutoscaler|(karpenter\.sh|aws-node-termination-handler)/.*"
    r"|.*(impending-node-termination|kured).*"
)
_LIFECYCLE = re.compile(
    r"(node|node\.cloudprovider|(.*\.)?cluster-autoscaler)\.kubernetes\.io/.*|(node\.cluster\.x-k8s|readiness\.k8s)\.io/.*"
    r"|CriticalAddonsOnly|.*(not-?ready|uninitialized|startup).*",
    re.IGNORECASE,
)
# These labels report facts about the machine or its pool, which setting them by hand would not change.
_REPORTED = re.compile(
    r"(?!node-role\.|node-restriction\.)(.*\.)?"
    r"(kubernetes\.io|k8s\.io|k8s\.aws|karpenter\.sh|amazonaws\.com|aws\.com|google\.com|gke\.io|azure\.com|nvidia\.com)/.*"
)


def is_managed_taint(taint: Taint) -> bool:
    return any(pattern.fullmatch(taint.key) for pattern in (_CONTROL_PLANE, _LEAVING, _LIFECYCLE))


def is_role_label(key: str) -> bool:
    """Whether the label marks a node as part of the control plane."""
    return bool(_CONTROL_PLANE.fullmatch(key))


def is_managed_label(key: str) -> bool:
    return is_role_label(key) or bool(_REPORTED.fullmatch(key))


def is_control_plane(node: Node) -> bool:
    return any(map(is_role_label, (*node.labels, *(taint.key for taint in node.spec.taints))))


def is_failing(node: Node) -> bool:
    """Whether the node is not ready, or is about to be removed. No fix aims at such a node."""
    return (
        readiness_taint(node) is not None
        or node.deleting
        or any(_LEAVING.fullmatch(taint.key) for taint in node.spec.taints if taint.hard)
    )


def is_for_one_pod(node: Node) -> bool:
    """Whether the node is made for a single pod, as on Fargate, so that nobody can add one or put another pod on it."""
    return node.labels.get("eks.amazonaws.com/compute-type") == "fargate"
