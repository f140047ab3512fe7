"""What another package's plugin is given, and what it gives back.

Such a plugin never holds the cache itself. It reads copies through `Nodes`, so no slip of its own can alter another
pod's verdict, and Berth sees what it read, so it need not say which changes should wake a refused pod.
"""

import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from scheduler_core.cluster.arrays import Column, Mask, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.measures import Matching, Measure, Requested
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.pods_on_nodes import PodsOnNodes
from scheduler_core.cluster.selector_index import in_namespaces
from scheduler_core.framework.arguments import LabelKey, Settings
from scheduler_core.framework.fixes import node_edits
from scheduler_core.framework.fixes.edits import Cost, Edit, PodEdit
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.base import Labels
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.selectors import Selector

_LabelValue = Annotated[str, msgspec.Meta(pattern=r"^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?\Z")]


@dataclasses.dataclass(frozen=True, slots=True)
class _RequestedAmount(Measure):
    """The engine takes a count of `Requested` itself for the plain test of whether a pod has room."""

    requested: Requested

    def of(self, pod: Pod) -> int:
        return self.requested.of(pod)

    def by_node(self, pods: PodsOnNodes) -> Column:
        return self.requested.by_node(pods)


class Nodes:
    """The nodes to judge, numbered from 0. Each array has one value for each of them, and is the caller's own."""

    def __init__(self, cluster: Cluster, infos: NodeInfos, rows: Rows) -> None:
        self._cluster, self._infos, self._rows = cluster, infos, rows
        self._lock, self._closed = threading.Lock(), False
        self.counted: list[Measure] = []

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Node:
        return self._cluster.nodes[self._rows[index]]

    def labelled(self, key: str, *values: str) -> Mask:
        """Whether each node has the label, with one of these values if any are given."""
        with self._reading():
            label = self._cluster.nodes.label(key)
            return (label.among(values) if values else label.given)[self._rows]

    def by_label(self, key: str, convert: Callable[[str], Any], default: Any) -> NDArray[Any]:
        """`convert` of each node's value, or `default` without the label. It is called once for each distinct value."""
        with self._reading():
            label = self._cluster.nodes.label(key)
            codes, positions = np.unique(label.codes[self._rows], return_inverse=True)
            values = [label.values[code] for code in codes.tolist()]
        return np.array([default if value is None else convert(value) for value in values])[positions]

    def allocatable(self, resource: str) -> Column:
        with self._reading():
            return self._cluster.usage.allocatable(resource)[self._rows]

    def requested(self, resource: str) -> Column:
        return self._count(_RequestedAmount(Requested(resource)))

    def count_pods(self, labels: Labels, namespace: str = "") -> Column:
        """How many pods on each node have all these labels, in one namespace or else in all."""
        selector = Selector.of(msgspec.convert(labels, Labels))
        return self._count(Matching(selector & in_namespaces(namespace) if namespace else selector))

    def close(self) -> None:
        """For a call that Berth has given up on. Its thread may go on, and must keep out of the cache."""
        with self._lock:
            self._closed = True

    def _count(self, measure: Measure) -> Column:
        with self._reading():
            self.counted.append(measure)
            return self._infos.count(measure).on_node[self._rows]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise TimeoutError("Berth no longer waits for this call")
            yield


class PackagePlugin:
    Args: ClassVar[type[Any]] = Settings

    def __init__(self, args: Any) -> None:
        self.args = args


class FilterPlugin(PackagePlugin):
    def filter(self, pod: Pod, nodes: Nodes) -> Iterable[Rejection]:
        """Yields a `reject` for each reason that keeps the pod off some nodes."""
        raise NotImplementedError

    def fixes(self, pod: Pod, nodes: Nodes, index: int) -> Iterable[Edit]:
        """Yields edits, of which any one might let the pod onto a node that `filter` rejects. Berth tries each."""
        return ()


class ScorePlugin(PackagePlugin):
    def score(self, pod: Pod, nodes: Nodes) -> ArrayLike | None:
        """A number from 0 to 100 for each of the nodes, which all passed the filters. None skips the pod."""
        raise NotImplementedError


def reject(nodes: ArrayLike, reason: str, detail: Callable[[int], str] = lambda index: "") -> Rejection:
    """`nodes` is true where the pod may not go. `reason` goes into the pod's status, and `detail` has the numbers."""
    return Rejection(np.asarray(nodes), reason, detail)


def label_node(node: Node, key: str, value: str | None, gives_up: str) -> Edit:
    """A value of None takes the label away."""
    msgspec.convert((key, value), tuple[LabelKey, _LabelValue | None])  # They go into a command.
    return dataclasses.replace(node_edits.label(node, key, value), gives_up=gives_up)


def edit_pod(summary: str, apply: Callable[[PodSpec], PodSpec], gives_up: str) -> Edit:
    """`apply` returns a changed copy of the spec. The fix patches the pod's workload."""
    return PodEdit(slot=("plugin", summary), cost=Cost.OTHER_VALUE, summary=summary, gives_up=gives_up, apply=apply)
