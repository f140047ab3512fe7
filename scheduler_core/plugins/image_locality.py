import numpy as np

from scheduler_core.cluster.arrays import Rows
from scheduler_core.cluster.cluster import Cluster, ClusterIndex
from scheduler_core.cluster.counts import Counts
from scheduler_core.framework.hooks import Score
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod

NEGLIGIBLE_BYTES = 23 << 20
AMPLE_BYTES_PER_IMAGE = 1000 << 20


class Images(ClusterIndex):
    """Which nodes hold which container images."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.holders: Counts[str] = Counts(cluster.nodes)
        self._sizes: dict[str, int] = {}

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        if (old.status.images if old else ()) == (new.status.images if new else ()):
            return
        before, after = _sizes(old), _sizes(new)
        for sign, images in ((-1, before.items() - after.items()), (1, after.items() - before.items())):
            for name, _ in images:
                self.holders.add(name, row, sign)
                self._sizes.pop(name, None)

    def size(self, name: str) -> int:
        """Nodes can report different sizes for one image. kube-scheduler takes that of the first node by name."""
        if name not in self._sizes:
            nodes = self.cluster.nodes
            self._sizes[name] = _sizes(nodes[min(self.holders.by_row(name), key=nodes.names.__getitem__)])[name]
        return self._sizes[name]


class ImageLocality(Score):
    """Prefers nodes that already hold the pod's images. An image that few nodes hold counts for less."""

    indexes = (Images,)

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores:
        images, containers = cluster.index(Images), pod.spec.init_containers + pod.spec.containers
        if not images.holders:
            return Scores(0, 0)
        wanted, release = [container.image for container in containers], cluster.release
        if pod.spec.volumes and release.scores_image_volumes:
            wanted += [volume.image.reference for volume in pod.spec.volumes if volume.image]
        held = [name for image in wanted if (name := _with_tag(image)) in images.holders]
        if not held:
            return Scores(0, 0)
        saved = np.zeros(len(rows), np.int64)
        for name in held:
            commonness = len(images.holders.by_row(name)) / cluster.nodes.count
            saved += images.holders.column(name)[rows] * int(images.size(name) * commonness)
        ample = AMPLE_BYTES_PER_IMAGE * len(wanted if release.counts_image_volumes else containers)
        scores = MAX_SCORE * (saved.clip(NEGLIGIBLE_BYTES, ample) - NEGLIGIBLE_BYTES) // (ample - NEGLIGIBLE_BYTES)
        return Scores(scores, scores)


def _sizes(node: Node | None) -> dict[str, int]:
    return {name: image.size_bytes for image in node.status.images for name in image.names or ()} if node else {}


def _with_tag(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
