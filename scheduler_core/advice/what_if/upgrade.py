"""Replaces nodes one at a time, as a provider's rolling upgrade does, and finds the least surge that gets through.

A surge of N makes each node's replacement N nodes ahead of its drain. So no spare is left to drain at the end.
"""

from collections.abc import Callable
from functools import partial

from scheduler_core.advice.what_if.changes import Changes
from scheduler_core.advice.what_if.forecast import NodeDrain, Upgrade
from scheduler_core.advice.what_if.naming import select_nodes
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.simulation.controllers.nodes import cordoned
from scheduler_core.simulation.eviction import Drain
from scheduler_core.simulation.simulation import Simulation

JOIN_SECONDS = 2.0  # A new node takes only its daemons at first, as a real one does until it is ready.


class RollingUpgrade:
    def __init__(self, simulation: Simulation, changes: Changes, selector: str, surge: int) -> None:
        self._simulation, self._world, self._changes = simulation, simulation.world, changes
        self._nodes = select_nodes(self._world, selector)
        self._replacements = 0  # How many have been made.
        self._drain: Drain | None = None  # That of the first node which is not replaced yet.
        self._pending_before = {pod.uid for pod in self._world.pods_on("")}
        self._waited: set[str] = set()
        self.result = Upgrade(selector=selector, surge=min(surge, len(self._nodes)), nodes=len(self._nodes))

    def run(self) -> None:
        """Goes on until every node is replaced, or a drain stalls."""
        result = self.result
        self._make_replacements()
        for node in self._nodes[len(result.replaced) :]:
            self._drain = drain = self._drain or self._changes.drain([self._world.current(node) or node])
            self._settle()
            staying = sum(self._world.current(pod) is not None for pod in drain.pods)
            waiting = {pod.uid for pod in self._world.pods_on("")} - self._pending_before
            # A drain that stalled, and is taken up with more surge, replaces its entry.
            result.drains[len(result.replaced) :] = [NodeDrain(node.name, len(drain.pods) - staying, len(waiting))]
            if staying:
                result.stalls_on = node.name
                return
            self._waited |= waiting
            drain.stop()
            self._drain = None
            result.replaced.append(node.name)
            self._make_replacements(removing=node)
        result.stalls_on, result.pods_waiting = "", sum(map(self._was_placed_in_the_end, self._waited))

    def run_with_more_surge(self) -> int | None:
        """Raises the surge by one at each stall. Returns what it came to, or None if more nodes do not help."""
        self.run()
        while self.result.stalls_on:
            if not self.more_nodes_may_help():
                return None
            self.result.surge += 1
            self.run()
        return self.result.surge

    def more_nodes_may_help(self) -> bool:
        """A node helps only by taking a pending pod that a budget waits for."""
        blocked = {pod.namespace for pod, _ in self._drain.blocked} if self._drain else set()
        waiting = {pod.namespace for pod in self._world.pods_on("") if pod.pending}
        return bool(blocked) and blocked <= waiting and self._replacements < len(self._nodes)

    def _make_replacements(self, removing: Node | None = None) -> None:
        due = min(len(self.result.replaced) + self.result.surge, len(self._nodes))
        for model in self._nodes[self._replacements : due]:
            for new in self._changes.add_nodes(model, 1):
                self._world.put(cordoned(new))
                self._world.later(JOIN_SECONDS, partial(self._world.put, new))
        self._replacements = due
        if removing:
            self._world.delete(removing)
        self._settle()

    def _settle(self) -> None:
        stage = f"Upgrading with a surge of {self.result.surge:,}"
        self._simulation.settle(stage, done=len(self.result.replaced) / len(self._nodes))

    def _was_placed_in_the_end(self, uid: str) -> bool:
        pod: Pod | None = self._simulation.cluster.pods.get(uid)
        return pod is None or not pod.pending  # One that is gone was placed, and then evicted again.


def least_surge(asked: Upgrade, surge_needed_from: Callable[[int], int | None]) -> int | None:
    """`surge_needed_from` starts a new upgrade with that surge, and returns what `run_with_more_surge` does.

    Spares that come late are not the same as spares that were there from the start, so each answer is run again.
    """
    too_few, enough = (asked.surge, None) if asked.stalls_on else (-1, asked.surge)
    surge = too_few + 1
    while surge != enough:
        if (needed := surge_needed_from(surge)) == surge:
            enough = surge
        else:
            too_few = surge
        if enough is not None:
            surge = enough if enough == too_few + 1 else (too_few + enough) // 2
        elif needed is None:
            return None
        else:
            surge = needed
    return enough
