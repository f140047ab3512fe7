"""The scheduler: a state machine that is told of changes and asked to take a step. It never waits."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from math import inf

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import SLICE
from scheduler_core.engine.attempts import Attempts
from scheduler_core.engine.context import Context
from scheduler_core.engine.modes import Mode
from scheduler_core.engine.observer import Observer
from scheduler_core.engine.placer import Placer
from scheduler_core.engine.ports import Api, Clock, ExtenderApi
from scheduler_core.engine.queue.queued_pod import Place, QueuedPod
from scheduler_core.engine.queue.wake_condition import WakeCondition
from scheduler_core.engine.relist import relist
from scheduler_core.engine.reporting.recheck import Recheck, recheck
from scheduler_core.engine.reporting.reporter import Reporter
from scheduler_core.engine.reporting.reports import PodState, Report
from scheduler_core.objects.base import Object
from scheduler_core.objects.groups import Service
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import ServerVersion
from scheduler_core.objects.workloads import Workload
from scheduler_core.policy.policy import Policy

log = logging.getLogger(__name__)

HOUSEKEEPING_SECONDS = 1
OPEN_BINDS_SECONDS = 0.1  # A bind's end wakes no sleeping loop, which therefore looks again this often.
# Long work goes first while it has credit, which keeps pods in strict order of priority in all but a busy, large
# cluster. Each ordinary cycle earns it about as much as a cycle costs, so then the two share the loop evenly.
MOST_CREDIT = 10 * SLICE
CREDIT_FOR_A_CYCLE = 250
REQUEUE_WORK = 10
REPORT_WORK = 50
MANY_BINDS = 32  # Under way at once.


class Scheduler:
    """Until it leads it only keeps its cache warm: it has no queue, and nothing to report."""

    def __init__(
        self,
        policy: Policy,
        api: Api,
        clock: Clock,
        revision: int | None = None,
        observe: bool = False,
        cluster: Cluster | None = None,
        extender_api: Callable[[], ExtenderApi] | None = None,
    ) -> None:
        """Without `extender_api`, as in a simulation, it decides as if every extender accepted every node."""
        self._context = Context(policy, revision, clock, cluster or Cluster(), extender_api)
        self._mode: Mode = Observer(self._context) if observe else Placer(self._context, api)
        self._attempts = Attempts(self._context, self._mode, lambda: self.on_work())
        self._reporter = Reporter(self._context)
        self._housekept_at = self._context.tick()
        self._to_requeue: deque[str] = deque()  # UIDs of pods that a new policy or a new leader has yet to look at.
        self._credit = MOST_CREDIT
        self._most_unreported = inf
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

    @property
    def unreported_decisions(self) -> int:
        return len(self._context.journal.decisions)

    @property
    def has_news(self) -> bool:
        """Whether a report would hold any record. Another thread may ask."""
        return self._reporter.has_news

    @property
    def is_busy_binding(self) -> bool:
        """Binds that merely hang do not make it so, since then no other pod waits for them."""
        return len(self.cluster.reserved) >= MANY_BINDS and self.has_pods_to_try

    @property
    def has_pods_to_try(self) -> bool:
        return bool(self._to_requeue) or self._context.queue.has_ready_pods

    def apply(self, obj: Object) -> None:
        self._context.tick()
        version = self.cluster.changes.version
        if not isinstance(obj, Pod):  # Most are, and each test that fails is slow for a struct.
            if isinstance(obj, Service):
                self._reporter.note_service(obj.key, obj)
            elif isinstance(obj, Workload):
                self._reporter.note_workload(obj)
        try:
            self._mode.notice(obj)
        except Exception:  # It runs plugins, and the cache must take the object whatever they do.
            log.exception("A plugin failed on a change to %s", obj.key)
        self.cluster.apply(obj)
        if isinstance(obj, Pod) and (self.leading or obj.uid in self._context.queue.waiting):
            self._track(obj)
        elif type(obj) is ServerVersion:  # After an upgrade of the control plane, a refused pod may fit.
            self._attempts.call_off_all()
            self._context.queue.wake_all()
        if version != self.cluster.changes.version or not isinstance(obj, Node):  # Nodes mostly send heartbeats.
            self.on_work()

    def remove(self, obj: Object) -> None:
        self._context.tick()
        if isinstance(obj, Service):
            self._reporter.note_service(obj.key, None)
        elif isinstance(obj, Workload):
            self._reporter.note_workload(obj)
        self.cluster.remove(obj)
        if isinstance(obj, Pod):
            self._release(obj.uid, deleted=True)
            self._context.gangs.member_changed(obj, self.policy)
        self.on_work()

    def replace(self, kind: type[Object], objects: Iterable[Object]) -> Iterator[None]:
        return relist(self, self.cluster.all_of(kind), objects)

    def set_unavailable(self, kind: type[Object], why: str) -> None:
        self.cluster.set_unavailable(kind, why)
        self.on_work()

    def lead(self) -> None:
        if not self.leading:
            self._context.leading = True
            self._reporter.start_afresh()
            self._requeue_all()

    def lead_for(self, pods: Iterable[Pod]) -> None:
        """For a trial: of the pods that wait in the cache already, only these join the queue."""
        self._context.leading = True
        self._to_requeue = deque(pod.uid for pod in pods)

    def stand_by(self) -> None:
        self._context.leading = False
        self._attempts.call_off_all()
        self._to_requeue.clear()
        self._context.gangs.clear()
        self._context.unreported.clear()
        self._mode.stop()
        self.cluster.trust_nominations_in_status()
        for uid, entry in list(self._context.queue.waiting.items()):
            # A bind that is under way keeps its entry and its room until its outcome is known.
            if entry.state is not PodState.BINDING:
                self._context.queue.discard(uid)

    def set_policy(self, policy: Policy, revision: int | None) -> None:
        self._context.policy, self._context.revision = policy, revision
        self._context.queue.set_sorter(policy.queue_sort)
        policy.configure(self.cluster)
        self._attempts.call_off_all()
        if self.leading:
            self._requeue_all()

    def pause(self, binding: bool, preemption: bool) -> None:
        self._mode.pause(binding, preemption)
        self._attempts.call_off_all()
        self._context.queue.wake_all()
        self.on_work()

    def keep_no_evidence(self) -> None:
        """For a simulation, whose decisions no one reads. Evidence is a large part of what a refusal costs."""
        self._context.keeps_evidence = False

    def decide_at_most(self, decisions: int) -> None:
        """Until the next report. For a start without a recorder, in which a full journal would drop decisions."""
        self._most_unreported = decisions

    def retry_only_for_a_reason(self) -> None:
        """For a simulation of days, which would otherwise spend its time on retries that change nothing."""
        self._context.queue.retry_regardless_after = inf

    def step(self) -> bool:
        """Does what is due, and then at most one pod's cycle and a slice of long work. Returns False if it is idle."""
        context, queue, mode = self._context, self._context.queue, self._mode
        now = context.tick()
        if now >= self._housekept_at + HOUSEKEEPING_SECONDS:
            self._age_nodes()
            queue.sweep()
            self._housekept_at = now
        if not self.leading:
            return False
        mode.run_timers()
        if len(context.journal.decisions) >= self._most_unreported:
            return False
        if self._credit > 0 and self._do_long_work():
            return True
        gangs = context.gangs
        if mode.ready and not gangs.is_recovering and (entry := gangs.pop_half_bound() or queue.pop(mode.ready_for)):
            self._credit = min(self._credit + CREDIT_FOR_A_CYCLE, MOST_CREDIT)
            self._attempt(entry)
            return True
        if (
            self._to_requeue
            or context.unreported
            or queue.is_behind
            or (mode.ready and (self._attempts or (queue.has_ready_pods and not gangs.is_recovering)))
        ):
            self._credit = max(self._credit, 1)
            return True
        self._credit = MOST_CREDIT
        return mode.next_due <= now

    def work_for(self, seconds: float) -> bool:
        """Takes steps until that time has passed. Returns False if it became idle before."""
        start = self._context.clock()
        while self.step():
            if not 0 <= self._context.clock() - start < seconds:
                return True
        return False

    def send_gang_binds(self) -> bool:
        """Goes on with the gangs that are placed, and tries no pod. Returns whether members are still to be sent."""
        self._context.tick()
        return self._mode.send_gang_binds()

    def idle_seconds(self) -> float:
        """After an idle step: how long until another might not be, if nothing is applied meanwhile."""
        context, due = self._context, self._housekept_at + HOUSEKEEPING_SECONDS
        if self.leading and self.unreported_decisions < self._most_unreported:
            due = min(due, self._mode.next_due, context.queue.next_due)
        binding = context.queue.lengths[Place.TAKEN] or not self._mode.ready
        return min(max(due - context.clock(), 0), OPEN_BINDS_SECONDS if binding else HOUSEKEEPING_SECONDS)

    def report(self) -> Report:
        self._context.tick()
        self._most_unreported = inf
        return self._reporter.report(self.is_busy_binding)

    def recheck(self, uid: str, node: str = "") -> Recheck | None:
        self._context.tick()
        return recheck(uid, node, self._context)

    def snapshot(self) -> list[Object]:
        return self.cluster.snapshot()

    def _do_long_work(self) -> bool:
        """Returns whether that has used up the step."""
        work = 0
        while self._to_requeue and work < SLICE:
            work += REQUEUE_WORK
            if (pod := self.cluster.pods.get(self._to_requeue.popleft())) and pod.pending:
                self._track(pod, retry=True)
        while self._context.unreported and work < SLICE:
            work += REPORT_WORK
            self._context.unreported.popleft()()
        if work < SLICE:
            work += self._context.queue.catch_up()
        used_up = work >= SLICE
        if not used_up and self._attempts and self._mode.ready:
            work, used_up = work + self._attempts.resume() + CREDIT_FOR_A_CYCLE, True
        self._credit -= work
        return used_up

    def _attempt(self, entry: QueuedPod) -> None:
        if not self._mode.takes(entry.pod):  # Its profile was removed while it was being bound.
            self._release(entry.pod.uid, deleted=False)
        elif self._may_be_tried(entry):
            try:
                unit = self._context.gangs.unit_of(entry, self.policy.profile_for(entry.pod), self._admit)
            except Exception as error:
                log.exception("Could not tell the gang of %s", entry.pod.key)
                self._fail_before_its_attempt(entry, error)
                return
            if unit is not None:
                self._credit -= self._attempts.start(unit, may_run_long=self._credit > 0)

    def _admit(self, pod: Pod) -> QueuedPod | None:
        """The entry of a pod whose gang's turn has come, unless the pod is gated or not this scheduler's."""
        if pod.uid not in self._context.queue.waiting:  # A new leader has not got to it yet.
            self._track(pod)
        entry = self._context.queue.waiting.get(pod.uid)
        return entry if entry and self._may_be_tried(entry) else None

    def _age_nodes(self) -> None:
        """Forgets Gone nodes that have been idle for long, and reports other such nodes as dormant."""
        cluster, forget_after = self.cluster, self.policy.forget_nodes_after
        for row, idle_since in list(cluster.states.idle_since.items()):
            if (until := idle_since + forget_after) > cluster.now:
                continue
            if not cluster.nodes.present[row]:
                cluster.forget_node(row)
            elif until > self._housekept_at:
                cluster.changed_nodes.add(cluster.nodes.names[row])

    def _requeue_all(self) -> None:
        pending = [uid for uid, pod in self.cluster.pods.items() if not pod.spec.node_name]
        if self.policy.queue_sort.goes_by_age:
            pending.sort(key=lambda uid: self.cluster.pods[uid].created)
        self._to_requeue = deque(self._context.gangs.start_afresh(pending, self.policy))
        self.on_work()

    def _track(self, pod: Pod, retry: bool = False) -> None:
        context, uid = self._context, pod.uid
        context.journal.pod_changed(uid)
        entry = context.queue.waiting.get(uid)
        if not pod.pending or not (self._mode.takes(pod) or uid in self.cluster.reserved):
            if entry:
                self._release(uid, deleted=False)
            else:
                context.gangs.member_changed(pod, context.policy)
            return
        if entry is None:
            entry = context.queue.add(pod)
        else:
            old, entry.pod = entry.pod, pod
            edited = (pod.labels, pod.spec, pod.metadata.annotations) != (
                old.labels,
                old.spec,
                old.metadata.annotations,
            )
            edited |= pod.status.resource_claim_statuses != old.status.resource_claim_statuses
            if not (edited or retry) or (entry.place is Place.TAKEN and not entry.in_attempt):
                return
            if edited:
                context.gangs.left(old, context.policy)
        if self._passes_gates(entry):
            context.queue.activate(entry)
            context.gangs.note(entry, context.policy)

    def _may_be_tried(self, entry: QueuedPod) -> bool:
        """A pod in error is asked about again, since the error may have been a PreEnqueue plugin's."""
        return entry.state not in (PodState.GATED, PodState.ERROR) or self._passes_gates(entry)

    def _passes_gates(self, entry: QueuedPod) -> bool:
        """Runs PreEnqueue. A pod that does not pass is left gated, or backing off if a plugin raised."""
        context = self._context
        for plugin in context.policy.profile_for(entry.pod).pre_enqueues:
            try:
                gate = plugin.pre_enqueue(entry.pod, self.cluster)
            except Exception as error:
                log.exception("%s failed on %s", plugin.name, entry.pod.key)
                self._fail_before_its_attempt(entry, error)
                return False
            if gate:
                context.queue.gate(entry, WakeCondition(frozenset(gate.retry_on or plugin.reads)))
                context.show(entry, PodState.GATED, gate.cause, gate.message)
                return False
        if entry.state is PodState.GATED:
            context.show(entry, PodState.QUEUED)
        return True

    def _fail_before_its_attempt(self, entry: QueuedPod, error: Exception) -> None:
        entry.attempts += 1
        self._mode.fail(entry, error)
        self._context.queue.attempt_ended(entry)

    def _release(self, uid: str, deleted: bool) -> None:
        if entry := self._context.queue.waiting.get(uid):
            self._context.queue.discard(uid)
            self._context.gangs.left(entry.pod, self.policy)
        self._mode.release(uid, deleted)
        if self.leading:
            self._context.journal.pod_changed(uid)
