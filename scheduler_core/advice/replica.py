"""A private copy of the cluster that follows snapshots, since building one anew for each question takes seconds."""

from collections.abc import Iterable

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.base import Object
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.pace import Pace


class Replica:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.cluster = policy, Cluster()
        policy.configure(self.cluster)
        self._held: dict[int, Object] = {}  # By identity: a cache replaces an object that changes, and never edits it.

    def follow(self, objects: list[Object], now: float, pace: Pace, only_keeping_room: Iterable[str] = ()) -> None:
        """`objects` has its nodes first, as a snapshot does. If `pace` raises, the next call takes up the work."""
        cluster, held = self.cluster, self._held
        cluster.now, cluster.only_keeping_room = now, set(only_keeping_room)
        for identity in held.keys() - map(id, objects):
            pace("Copying the cluster", 0)
            cluster.remove(held.pop(identity))
        fresh = [obj for obj in objects if id(obj) not in held]
        for index, obj in enumerate(fresh):
            pace("Copying the cluster", index / len(fresh))
            cluster.apply(obj)
            held[id(obj)] = obj
