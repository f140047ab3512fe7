from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta

from berth.plugins import Edit, FilterPlugin, Nodes, Pod, Rejection, ScorePlugin, Settings, label_node, reject

LIMIT = "example.com/pods-per-app"


class PodsPerApp(FilterPlugin, ScorePlugin):
    """Limits how many pods of one app a node takes, and prefers the nodes with the fewest."""

    class Args(Settings):
        app_label: Annotated[str, Meta(description="The label that names a pod's app.")] = "app"
        limit: Annotated[int, Meta(ge=1, description=f"For a node without the label {LIMIT}.")] = 2

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if app := pod.labels.get(self.args.app_label):
            held, limit = self._held(pod, nodes), nodes.by_label(LIMIT, self._limit, self.args.limit)
            yield reject(
                held >= limit,
                "node(s) had enough pods of the app",
                lambda index: f"runs {held[index]} of {app}, and takes {limit[index]}",
            )

    def fixes(self, pod: Pod, nodes: Nodes, index: int) -> Iterator[Edit]:
        more = self._held(pod, nodes)[index] + 1
        yield label_node(nodes[index], LIMIT, str(more), f"If the node fails, an app can lose {more} pods at once.")

    def score(self, pod: Pod, nodes: Nodes) -> np.ndarray | None:
        return 100 // (1 + self._held(pod, nodes)) if self.args.app_label in pod.labels else None

    def _held(self, pod: Pod, nodes: Nodes) -> np.ndarray:
        return nodes.count_pods({self.args.app_label: pod.labels[self.args.app_label]}, pod.namespace)

    def _limit(self, text: str) -> int:
        return int(text) if text.isdecimal() else self.args.limit
