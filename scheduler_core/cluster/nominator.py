"""The room that nodes keep for nominated pods, as columns, so that a cycle costs the same however many there are."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict

from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.cluster.pod_counts import Placement
from scheduler_core.cluster.pods_on_nodes import PodsOnNodes
from scheduler_core.objects.pod import Pod


class Nominator:
    """A pod must leave room for nominated pods of its own priority or higher, so there is a set for each priority."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.by_uid: dict[str, Placement] = {}
        self.by_row: dict[int, dict[str, Pod]] = defaultdict(dict)
        self._pods_by_priority: Counter[int] = Counter()
        self._priorities: list[int] = []  # Ascending.
        self._sets = LruCache(8)  # By their lowest priority.

    def at_or_above(self, priority: int) -> PodsOnNodes | None:
        position = bisect_left(self._priorities, priority)
        if position == len(self._priorities):
            return None
        lowest = self._priorities[position]

        def collect() -> PodsOnNodes:
            pods = PodsOnNodes(self._nodes)
            for pod, row in self.by_uid.values():
                if pod.priority >= lowest:
                    pods.add(pod, row)
            return pods

        return self._sets.get(lowest, collect)

    def rows_below(self, priority: int) -> set[int]:
        """The rows of the nodes to which a pod of lower priority is nominated."""
        if not self._priorities or self._priorities[0] >= priority:
            return set()
        return {row for pod, row in self.by_uid.values() if pod.priority < priority}

    def add(self, pod: Pod, row: int) -> None:
        self.by_uid[pod.uid] = Placement(pod, row)
        self.by_row[row][pod.uid] = pod
        self._pods_by_priority[pod.priority] += 1
        if self._pods_by_priority[pod.priority] == 1:
            insort(self._priorities, pod.priority)
        for pods in self._sets_with(pod):
            pods.add(pod, row)

    def remove(self, uid: str) -> Placement:
        pod, row = placement = self.by_uid.pop(uid)
        del self.by_row[row][uid]
        for pods in self._sets_with(pod):
            pods.remove(uid)
        self._pods_by_priority[pod.priority] -= 1
        if not self._pods_by_priority[pod.priority]:
            del self._pods_by_priority[pod.priority]
            self._priorities.remove(pod.priority)
        return placement

    def swap(self, pod: Pod, row: int) -> None:
        """Takes a newer version of a pod that counts the same."""
        self.by_uid[pod.uid], self.by_row[row][pod.uid] = Placement(pod, row), pod
        for pods in self._sets_with(pod):
            pods.swap(pod, row)

    def grow(self) -> None:
        self._sets.clear()

    def _sets_with(self, pod: Pod) -> list[PodsOnNodes]:
        return [pods for lowest, pods in self._sets.values.items() if pod.priority >= lowest]
