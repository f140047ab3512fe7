"""What the Service plugins share."""

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.groups import live_pods
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector


def peers_of(pod: Pod, cluster: Cluster, match_label_keys: tuple[str, ...] = ()) -> Selector | None:
    """The live pods of its namespace that all of its Services select, or None if it has no Service."""
    selector = cluster.groups.service_selector(pod)
    return live_pods(pod.namespace, selector.narrowed(match_label_keys, pod.labels)) if selector.requirements else None
