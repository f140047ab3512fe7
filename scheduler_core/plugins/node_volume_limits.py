from collections.abc import Iterator

import numpy as np

from scheduler_core.cluster.changes import Change
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.base import Filter, Rejection


class NodeVolumeLimits(Filter):
    """Keeps a pod off nodes that cannot attach as many more volumes as it needs."""

    retry_on = Change.POD_REMOVED | Change.STORAGE

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if not pod.spec.volumes:
            return
        needed = cluster.placed.attachments.needed_by(pod)
        cluster.placed.attachments.refresh()
        for driver in sorted({attachment.driver for attachment in needed}):
            yield _over_limit(driver, {each.handle for each in needed if each.driver == driver}, cluster)


def _over_limit(driver: str, handles: set[str], cluster: Cluster) -> Rejection:
    attachments = cluster.placed.attachments
    new = np.zeros(len(cluster.nodes), np.int64)
    for handle in handles:
        # A volume that is still attached, with no pod using it, counts twice in kube-scheduler.
        new += attachments.in_use.column((driver, handle)) == 0
    attached, limit = attachments.per_driver.column(driver), attachments.slots.column(driver) - 1
    return Rejection(
        (new > 0) & (limit >= 0) & (attached + new > limit),
        "node(s) exceed max volume count",
        lambda row: f"needs {new[row]} more of {driver}, and {attached[row]} of {limit[row]} are attached",
        eviction_helps=True,
    )
