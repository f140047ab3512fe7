"""Kubernetes and Berth's own engine together, in virtual time."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from math import inf

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.queue.scheduling_queue import RETRY_REGARDLESS_SECONDS
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.errors import BadInput
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.policy.policy import Policy, stock_profile
from scheduler_core.simulation.kubelets import REJECTED
from scheduler_core.simulation.kubernetes import Kubernetes
from scheduler_core.simulation.pace import Pace, unhurried

CYCLES_PER_TURN = 128  # About as many binds as the live loop has open in a burst, before their answers come.
COPIED_AT_ONCE = 100
MOST_OBJECTS = 250_000


def check_size(objects: Collection[Object]) -> None:
    if len(objects) > MOST_OBJECTS:
        raise BadInput(f"The cluster has {len(objects):,} objects, and the limit for a copy is {MOST_OBJECTS:,}.")


def serving(policy: Policy, scheduler_names: Iterable[str]) -> Policy:
    """The policy, with stock kube-scheduler standing in for each of these that is not its own."""
    return dataclasses.replace(
        policy, profiles={name: stock_profile(name) for name in scheduler_names} | policy.profiles
    )


class Simulation(Kubernetes):
    """Make changes with `apply`, `drain`, `controllers.scale`, `evictions.evict` or `world.put`, and then `settle`."""

    def __init__(
        self,
        objects: Collection[Object],
        policy: Policy,
        now: float,
        pace: Pace = unhurried,
        listed: Collection[str] = (),
        scheduler_only: bool = False,
        cluster: Cluster | None = None,
    ) -> None:
        """Stock kube-scheduler places the pods of other schedulers.

        With `scheduler_only`, no controller makes or replaces a pod, and only the policy's own profiles place any.
        For `cluster`, see `simulate_part`.
        """
        check_size(objects)
        self.now, self.pace, self._stage, self._done = now, pace, "Copying the cluster", 0.0
        super().__init__(objects, lambda: self.now, listed)
        self.cycles, self._moved_at = 0, now
        for kind in (Pod, Node, PersistentVolumeClaim):
            self.world.watch(kind, self._note_change)
        self.kubelets.catch_up()
        if not scheduler_only:
            self.start_controllers()
            specs = [*(pod.spec for pod in self.world.all(Pod)), *(one.spec.template.spec for one in self.workloads())]
            policy = serving(policy, sorted({spec.scheduler_name for spec in specs}))
            self.world.watch(Pod, self._serve_new_pod)
        self.cluster = cluster or self._copy_of_world()
        self.scheduler = Scheduler(policy, self.scheduler_api, self.world.clock, cluster=self.cluster)
        self.scheduler.keep_no_evidence()
        if cluster is None:
            self.world.connect(self.scheduler, unknown=())
            self.scheduler.lead()
        else:
            held = set(map(id, objects))
            self.world.connect(self.scheduler, (obj for obj in self.world.in_order_of_arrival() if id(obj) not in held))
            self.requeue()

    def _copy_of_world(self) -> Cluster:
        def paced(objects: list[Object]) -> Iterator[Object]:
            for start in range(0, len(objects), COPIED_AT_ONCE):
                self.pace(self._stage, start / len(objects))
                yield from objects[start : start + COPIED_AT_ONCE]

        cluster = Cluster()
        cluster.now = self.now
        cluster.load(paced(self.world.in_order_of_arrival()))
        return cluster

    def requeue(self) -> None:
        """For a part of a cluster: has the scheduler take up the world's pending pods, in order of arrival."""
        waiting = sorted((pod for pod in self.world.all(Pod) if pod.pending), key=lambda pod: pod.created)
        if others := {pod.spec.scheduler_name for pod in waiting} - self.scheduler.policy.profiles.keys():
            self.scheduler.stand_by()  # Or the new profiles would have it take up every pod of the cluster.
            self._serve(others)
        self.scheduler.lead_for(waiting)

    def include(self, pod: Pod) -> None:
        """For a part of a cluster: adds a pod of the cache to the world, with its device claims and their templates."""
        store, uses = self.cluster.store, pod.device_claims
        claims = (store[ResourceClaim].get(use.key) for use in uses)
        templates = (store[ResourceClaimTemplate].get(use.template) for use in uses)
        for obj in filter(None, (pod, *claims, *templates, *self.cluster.claim_reservations.of(pod.uid))):
            self.world.include(obj)

    def settle(self, stage: str = "Placing pods", until: float = inf, done: float | None = None) -> None:
        """Runs until nothing can move any more, or until that virtual time. `done` is the progress of a longer task."""
        self._stage, self._done, self._moved_at = stage, done or 0.0, self.now
        # A refused pod may be tried again this long after the change that woke it.
        backoff = min(self.scheduler.policy.max_backoff, RETRY_REGARDLESS_SECONDS) + 1
        self.world.advance()
        first, expected = self.cycles, max(len(self.world.pods_on("")), 1)
        while True:
            while self.take_turn():
                self._done = min((self.cycles - first) / expected, 1) if done is None else done
            scheduler_due = self.now + 1 if self.now < self._moved_at + backoff else inf
            if (due := min(scheduler_due, self.world.next_due)) == inf or self.now >= until:
                return
            self.now = min(due, until)

    def take_turn(self) -> bool:
        """Does a part of what is due at this instant, as the live loop does. Returns whether anything was."""
        acted, first = self.world.advance(), self.cycles
        while self.cycles - first < CYCLES_PER_TURN and self.scheduler.step():
            self.cycles += 1
            self.pace(self._stage, self._done)
        return acted or self.cycles > first or self.world.next_due <= self.now

    def node_of(self, pod: Pod) -> str:
        """Where the pod is bound or reserved. A pod that its kubelet has rejected is nowhere."""
        current = self.world.current(pod)
        if current is None or current.status.reason == REJECTED:
            return ""
        return current.spec.node_name or self.cluster.reserved.get(pod.uid, "")

    def _note_change(self, old: Object | None, new: Object | None) -> None:
        self.pace(self._stage, self._done)
        # The scheduler's message on a pod that still waits wakes nobody.
        if not (isinstance(new, Pod) and new.pending and isinstance(old, Pod) and old.pending):
            self._moved_at = self.now

    def _serve_new_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old and new.spec.scheduler_name not in self.scheduler.policy.profiles:
            self._serve({new.spec.scheduler_name})

    def _serve(self, scheduler_names: set[str]) -> None:
        self.scheduler.set_policy(serving(self.scheduler.policy, sorted(scheduler_names)), None)


@contextmanager
def simulate_part(
    cluster: Cluster, objects: Collection[Object], policy: Policy, pace: Pace = unhurried, listed: Collection[str] = ()
) -> Iterator[Simulation]:
    """A simulation that copies nothing: its scheduler works on `cluster` itself, and all is undone afterwards.

    The controllers and admission see only `objects`, which the cluster must hold already. Every other pod keeps its
    room and counts in every rule, and joins the simulation if it is preempted.
    """
    now, is_ignored = cluster.now, cluster.states.is_ignored
    try:
        with cluster.transaction():
            simulation = Simulation(objects, policy, now, pace, listed, cluster=cluster)
            simulation.scheduler_api.before_eviction = simulation.include
            for pod in simulation.world.all(Pod) if cluster.store[DeviceClass] else ():
                simulation.include(pod)
            yield simulation
    finally:
        cluster.now, cluster.states.is_ignored = now, is_ignored
