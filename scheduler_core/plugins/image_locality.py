import numpy as np

from scheduler_core.cluster.arrays import Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.base import MAX_SCORE, Scorer, Scores

NEGLIGIBLE_BYTES = 23 << 20
AMPLE_BYTES_PER_CONTAINER = 1000 << 20


class ImageLocality(Scorer):
    """Prefers nodes that already hold the pod's images. A rare image counts for less, lest pods pile up beside it."""

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores:
        images, containers = cluster.images, pod.spec.init_containers + pod.spec.containers
        held = [name for container in containers if (name := _with_tag(container.image)) in images.holders]
        if not held:
            return Scores(0, 0)
        saved = np.zeros(len(rows), np.int64)
        for name in held:
            commonness = len(images.holders.by_row(name)) / cluster.nodes.count
            saved += images.holders.column(name)[rows] * int(images.size(name) * commonness)
        ample = AMPLE_BYTES_PER_CONTAINER * len(containers)
        scores = MAX_SCORE * (saved.clip(NEGLIGIBLE_BYTES, ample) - NEGLIGIBLE_BYTES) // (ample - NEGLIGIBLE_BYTES)
        return Scores(scores, scores)


def _with_tag(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
