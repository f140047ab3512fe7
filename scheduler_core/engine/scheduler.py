"""The scheduler: a state machine that is told of changes and asked to take a step. It never waits."""

import logging
from collections.abc import Callable, Iterable, Iterator

from scheduler_core.cluster.changes import ANY_CHANGE
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.context import Context
from scheduler_core.engine.housekeeping import age_nodes
from scheduler_core.engine.modes import Mode
from scheduler_core.engine.observer import Observer
from scheduler_core.engine.placer import Placer
from scheduler_core.engine.ports import Api, Clock
from scheduler_core.engine.queue.scheduling_queue import Place, QueuedPod
from scheduler_core.engine.relist import relist
from scheduler_core.engine.reporting.reporter import Reporter
from scheduler_core.engine.reporting.reports import PodState, Report
from scheduler_core.objects.base import Object
from scheduler_core.objects.groups import Service
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.stages import SchedulingGates
from scheduler_core.policy.policy import Policy

log = logging.getLogger(__name__)

HOUSEKEEPING_SECONDS = 1
OPEN_BINDS_SECONDS = 0.1  # A bind's end wakes no sleeping loop, which therefore looks again this often.


class Scheduler:
    """Until it leads it only keeps its cache warm: it has no queue, and nothing to report."""

    def __init__(
        self, policy: Policy, api: Api, clock: Clock, revision: int | None = None, observe: bool = False
    ) -> None:
        self._context = Context(policy, revision, clock)
        self._role: Mode = Observer(self._context) if observe else Placer(self._context, api)
        self._reporter = Reporter(self._context)
        self._housekept_at = self._context.tick()
        self.cluster: Cluster = self._context.cluster
        self.on_work: Callable[[], None] = lambda: None  # Tells a sleeping loop that a step may find something to do.
        self.set_policy(policy, revision)

    @property
    def leading(self) -> bool:
        return self._context.leading

    @property
    def policy(self) -> Policy:
        return self._context.policy

    @property
    def revision(self) -> int | None:
        return self._context.revision

    def apply(self, obj: Object) -> None:
        self._context.tick()
        self._role.notice(obj)
        if isinstance(obj, Service):
            self._reporter.note_service(obj.key, obj)
        self._context.changed(change := self.cluster.apply(obj))
        if isinstance(obj, Pod) and (self.leading or obj.uid in self._context.queue.waiting):
            self._track(obj)
        if change or not isinstance(obj, Node):  # Most of what nodes say is a heartbeat.
            self.on_work()

    def remove(self, obj: Object) -> None:
        self._context.tick()
        if isinstance(obj, Service):
            self._reporter.note_service(obj.key, None)
        self._context.changed(self.cluster.remove(obj))
        if isinstance(obj, Pod):
            self._release(obj.uid, deleted=True)
        self.on_work()

    def replace(self, kind: type[Object], objects: Iterable[Object]) -> Iterator[None]:
        return relist(self, self.cluster.all_of(kind), objects)

    def set_unavailable(self, kind: type[Object], why: str) -> None:
        unavailable = self.cluster.store.unavailable
        if unavailable.pop(kind, "") != why:
            self._context.changed(ANY_CHANGE)
            self.on_work()
        if why:
            unavailable[kind] = why

    def lead(self) -> None:
        if not self.leading:
            self._context.leading = True
            self._reporter.start_afresh()
            self._requeue_all()

    def stand_by(self) -> None:
        self._context.leading = False
        self._role.stop()
        self.cluster.trust_nominations_in_status()
        for uid, entry in list(self._context.queue.waiting.items()):
            # A bind that is under way keeps its entry and its room until its outcome is known.
            if entry.state is not PodState.BINDING:
                self._context.queue.discard(uid)

    def set_policy(self, policy: Policy, revision: int | None) -> None:
        self._context.policy, self._context.revision = policy, revision
        self.cluster.states.is_ignored = policy.ignores
        for row in self.cluster.nodes.row_of.values():
            self.cluster.review_node(row)
        if self.leading:
            self._requeue_all()

    def pause(self, binding: bool, preemption: bool) -> None:
        self._role.pause(binding, preemption)
        self._context.changed(ANY_CHANGE)
        self.on_work()

    def keep_no_evidence(self) -> None:
        """For a rehearsal, whose decisions no one reads. Evidence is a large part of what a refusal costs."""
        self._context.keeps_evidence = False

    def step(self) -> bool:
        """Does what is due, and tries at most one pod. Returns whether it tried one."""
        context = self._context
        now = context.tick()
        if now >= self._housekept_at + HOUSEKEEPING_SECONDS:
            age_nodes(context, self._housekept_at)
            context.queue.sweep()
            self._housekept_at = now
        if not self.leading:
            return False
        self._role.run_timers()
        context.wake_parked()
        if not self._role.ready or (entry := context.queue.pop(now)) is None:
            return False
        if not self._role.takes(entry.pod):  # Its profile was removed while it was being bound.
            self._release(entry.pod.uid, deleted=False)
            return True
        entry.attempts += 1
        try:
            self._role.attempt(entry)
        except Exception as error:
            log.exception("Could not schedule %s", entry.pod.key)
            self._role.fail(entry, error)
        return True

    def work_for(self, seconds: float) -> bool:
        """Takes steps until that time has passed. Returns False if it ran out of pods before."""
        start = self._context.clock()
        while self.step():
            if not 0 <= self._context.clock() - start < seconds:
                return True
        return False

    def idle_seconds(self) -> float:
        """After a step that tried no pod: how long until another might, if nothing is applied meanwhile."""
        context, due = self._context, self._housekept_at + HOUSEKEEPING_SECONDS
        if self.leading:
            due = min(due, self._role.next_due, context.queue.next_due if self._role.ready else due)
        binding = context.queue.lengths[Place.TAKEN] or not self._role.ready
        return min(max(due - context.clock(), 0), OPEN_BINDS_SECONDS if binding else HOUSEKEEPING_SECONDS)

    def report(self) -> Report:
        self._context.tick()
        return self._reporter.report()

    def snapshot(self) -> list[Object]:
        return self.cluster.objects()

    def _requeue_all(self) -> None:
        self._context.tick()
        for pod in self.cluster.pending_pods():
            self._track(pod, retry=True)
        self.on_work()

    def _track(self, pod: Pod, retry: bool = False) -> None:
        context, uid = self._context, pod.uid
        context.journal.pod_changed(uid)
        entry = context.queue.waiting.get(uid)
        if not pod.pending or not (self._role.takes(pod) or uid in self.cluster.reserved):
            if entry:
                self._release(uid, deleted=False)
        elif entry is None:
            self._enqueue(context.queue.add(pod, self.cluster.now))
        else:
            edited = pod.labels != entry.pod.labels or pod.spec != entry.pod.spec
            entry.pod = pod
            if (edited or retry) and entry.place is not Place.TAKEN:
                self._enqueue(entry)

    def _enqueue(self, entry: QueuedPod) -> None:
        context, gates = self._context, entry.pod.spec.scheduling_gates
        if gates and context.policy.profile_for(entry.pod).at("preEnqueue", SchedulingGates):
            context.queue.gate(entry)
            names = ", ".join(gate.name for gate in gates)
            context.show(entry, PodState.GATED, names, f"Waiting for its scheduling gates: {names}.")
            return
        if entry.state is PodState.GATED:
            context.show(entry, PodState.QUEUED)
        context.queue.activate(entry)

    def _release(self, uid: str, deleted: bool) -> None:
        self._context.queue.discard(uid)
        self._role.release(uid, deleted)
        if self.leading:
            self._context.journal.pod_changed(uid)
