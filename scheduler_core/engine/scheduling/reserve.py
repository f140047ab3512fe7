"""Reserve: the end of a pod's scheduling cycle, for a real bind and for a trial alike."""

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.profile import Profile


def reserve(pod: Pod, row: int, profile: Profile, cluster: Cluster) -> None:
    """Gives the pod its room on the node, and whatever else plugins take for it there, such as volumes."""
    cluster.reserve(pod, cluster.nodes.names[row])
    for plugin in profile.hooks_for(pod.shape).reserves:
        plugin.reserve(pod, row, cluster)
