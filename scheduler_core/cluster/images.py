"""Which nodes hold which container images."""

from scheduler_core.cluster.counts import Counts
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.node import Node


class Images:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.holders: Counts[str] = Counts(nodes)
        self._sizes: dict[str, int] = {}

    def update(self, row: int, old: Node | None, new: Node | None) -> None:
        before, after = _sizes(old), _sizes(new)
        for name, _ in before.items() - after.items():
            self.holders.add(name, row, -1)
            self._sizes.pop(name, None)
        for name, _ in after.items() - before.items():
            self.holders.add(name, row, 1)
            self._sizes.pop(name, None)

    def size(self, name: str) -> int:
        """Nodes can disagree. kube-scheduler believes the first that it lists, which is the first by name."""
        if name not in self._sizes:
            first = min(self.holders.by_row(name), key=self._nodes.names.__getitem__)
            self._sizes[name] = _sizes(self._nodes[first])[name]
        return self._sizes[name]


def _sizes(node: Node | None) -> dict[str, int]:
    return {name: image.size_bytes for image in node.status.images for name in image.names or ()} if node else {}
