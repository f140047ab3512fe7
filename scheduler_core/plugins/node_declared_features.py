from collections.abc import Iterator

from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.releases import Release
from scheduler_core.objects.shape import Shape


class NodeDeclaredFeatures(Filter):
    """Keeps a pod off nodes whose kubelet does not declare a feature that the pod uses."""

    retry_on = (ChangeKind.NODE_FEATURES,)

    def concerns(self, shape: Shape) -> bool:
        return shape.spec.host_network or bool(_needed_by_containers(shape.spec))

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        if not (needed := _needed_features(pod.spec, cluster.release)):
            return
        nodes = cluster.nodes

        def detail(row: int) -> str:
            declared = nodes[row].status.declared_features
            lacking = (f"{feature} (for {use})" for feature, use in needed.items() if feature not in declared)
            return f"its kubelet does not declare {', '.join(lacking)}"

        yield Rejection(
            ~nodes.declared_features.where(lambda declared: needed.keys() <= set(declared)),
            "node(s) didn't match Pod's required features",
            detail,
            code=Code.NODE_FEATURES,
        )


def _needed_features(spec: PodSpec, release: Release) -> dict[str, str]:
    """The features that a node must declare, each with the part of the pod that needs it."""
    needed = _needed_by_containers(spec)
    if spec.host_network and not spec.host_users and release.declares_user_namespaces_on_host_network:
        needed["UserNamespacesHostNetworkSupport"] = "hostNetwork with hostUsers: false"
    return needed


def _needed_by_containers(spec: PodSpec) -> dict[str, str]:
    needed = {}
    for container in spec.init_containers + spec.containers:
        for rule in container.restart_policy_rules:
            if rule.action == "RestartAllContainers":
                needed["RestartAllContainersOnContainerExits"] = f"the restartPolicyRules of {container.name}"
        if container.volume_mounts:
            needed["VolumeBindMountOptions"] = f"the bindMountOptions of {container.name}"
    return needed
