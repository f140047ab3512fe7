"""From a chosen node to a bound pod: Reserve, the writes that plugins assumed, PreBind and the bind, or Unreserve."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf

from scheduler_core.cluster.store import Write
from scheduler_core.engine.context import Context
from scheduler_core.engine.ports import Api, Event, Reply, Result, StatusUpdate
from scheduler_core.engine.queue.queued_pod import QueuedPod
from scheduler_core.engine.reporting.reports import Decision, Outcome, PodState
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.engine.status.limiter import StatusLimiter
from scheduler_core.framework.hooks import PreBind
from scheduler_core.framework.results import PreBindStatus
from scheduler_core.objects.base import Object
from scheduler_core.policy.profile import Profile

log = logging.getLogger(__name__)

CHECK_SECONDS = 1
CHECKS_IN_A_STEP = 50
READY = PreBindStatus()


@dataclass(slots=True, eq=False)
class _Binding:
    entry: QueuedPod
    decision: Decision
    profile: Profile
    written: tuple[Write, ...] = ()
    writing: bool = False
    nominated: bool = False


class Binder:
    def __init__(
        self, context: Context, api: Api, limiter: StatusLimiter, on_abort: Callable[[QueuedPod, str], str]
    ) -> None:
        """`on_abort` is told of a pod that must give up its node, and returns a remark for the pod's message."""
        self._on_abort = on_abort
        self._context, self._api, self._limiter = context, api, limiter
        self.paused = False
        self._waiting: dict[str, _Binding] = {}  # By pod UID, those that wait for their writes or for PreBind.
        self._to_check: deque[_Binding] = deque()
        self._check_at = inf

    @property
    def next_due(self) -> float:
        return -inf if self._to_check else self._check_at

    def place(self, entry: QueuedPod, row: int, decision: Decision, profile: Profile) -> None:
        cluster, pod, binding = self._context.cluster, entry.pod, _Binding(entry, decision, profile)
        if pod.uid not in cluster.reserved:  # A gang's members are reserved together, before any is bound.
            reserve(pod, row, profile, cluster)
        self._limiter.withdraw(pod.uid)
        if writes := cluster.take_assumed(pod.uid):
            binding.writing = True
            self._api.update(writes, partial(self._wrote, binding, writes))
        self._check(binding)

    def write(self, writes: tuple[Write, ...]) -> None:
        """Edits that free something. They count once the watch brings them, so a failure needs no undoing."""
        if writes:
            self._api.update(writes, lambda reply: None)

    def notice(self, obj: Object) -> None:
        if self._waiting and type(obj) in self._context.policy.read_before_bind:
            self._check_at = -inf

    def run_timers(self) -> None:
        now = self._context.cluster.now
        if now >= self._check_at and not self._to_check:
            self._to_check.extend(binding for binding in self._waiting.values() if not binding.writing)
            self._check_at = now + CHECK_SECONDS if self._waiting else inf
        for _ in range(min(len(self._to_check), CHECKS_IN_A_STEP)):
            binding = self._to_check.popleft()
            if self._is_waiting(binding):
                self._check_again(binding)

    def release(self, uid: str) -> None:
        """The pod waits for this scheduler no longer."""
        if (binding := self._waiting.pop(uid, None)) and uid not in self._context.cluster.placed.by_uid:
            self._unreserve_plugins(binding)

    def stop(self) -> None:
        """What was written stays, for the next leader to take up."""
        while self._waiting:
            self._context.cluster.unreserve(self._waiting.popitem()[0])

    def fail(self, entry: QueuedPod, decision: Decision, cause: str, error: str) -> None:
        """Also for a cycle that raised an error."""
        context, pod = self._context, entry.pod
        decision.outcome, decision.cause, decision.message = Outcome.ERROR, cause, f"{cause}: {error}"
        context.record(entry, decision, PodState.ERROR)
        if self._give_up(entry) and (profile := context.policy.profiles.get(pod.spec.scheduler_name)):
            node = context.cluster.nominated[pod.uid] if pod.uid in context.cluster.nominator.by_uid else ""
            update = StatusUpdate("SchedulerError", decision.message, node)
            self._limiter.offer(pod, update, profile)

    def _check_again(self, binding: _Binding) -> None:
        try:
            self._check(binding)
        except Exception as error:
            self._abort(binding, "Scheduler error", repr(error))

    def _check(self, binding: _Binding) -> None:
        """Binds the pod if nothing is left to wait for."""
        entry, decision, cluster = binding.entry, binding.decision, self._context.cluster
        if cluster.nodes.get(decision.node) is None:
            self._abort(binding, "Binding failed", f"node {decision.node} was deleted")
            return
        plugin, status = self._first_not_ready(binding)
        if plugin is None and not (binding.writing or self.paused):
            self._waiting.pop(entry.pod.uid, None)
            if binding.nominated:
                self._limiter.withdraw(entry.pod.uid)
            self._context.show(entry, PodState.BINDING)
            if not (self._context.policy.extenders and self._bind_by_extender(binding)):
                self._api.bind(entry.pod, decision.node, partial(self._bound, binding))
        elif plugin and status.error and not binding.writing:
            self._abort(binding, plugin.failure, status.error)
        elif plugin and cluster.now >= decision.at + plugin.timeout and self._is_waiting(binding):
            self._abort(binding, plugin.failure, f"{status.waiting_for} did not become ready in time")
        else:
            self._waiting[entry.pod.uid] = binding
            self._check_at = min(self._check_at, cluster.now + CHECK_SECONDS)
            if plugin and status.waiting_for:
                if cluster.release.nominates_during_pre_bind and not binding.nominated:
                    binding.nominated = True  # Or an autoscaler could take the node away, since it looks unused.
                    self._limiter.nominate(entry.pod, decision.node)
                message = f"Waiting on {decision.node} for {status.waiting_for}."
                if (entry.state, entry.message) != (PodState.WAITING_FOR_VOLUMES, message):
                    self._context.show(entry, PodState.WAITING_FOR_VOLUMES, f"Waiting for {plugin.subject}", message)

    def _bind_by_extender(self, binding: _Binding) -> bool:
        """Returns whether an extender binds this pod."""
        pod, extender_api = binding.entry.pod, self._context.extender_api
        binders = [extender for extender in self._context.policy.extenders_for(pod) if extender.config.bind_verb]
        if binders and extender_api:
            extender_api().bind(binders[0], pod, binding.decision.node, partial(self._bound, binding))
        return bool(binders and extender_api)

    def _first_not_ready(self, binding: _Binding) -> tuple[PreBind | None, PreBindStatus]:
        for plugin in binding.profile.hooks_for(binding.entry.pod.shape).pre_binds:
            status = plugin.pre_bind(binding.entry.pod, binding.decision.node, self._context.cluster)
            if status.error or status.waiting_for:
                return plugin, status
        return None, READY

    def _is_waiting(self, binding: _Binding) -> bool:
        return self._waiting.get(binding.entry.pod.uid) is binding

    def _wrote(self, binding: _Binding, writes: tuple[Write, ...], reply: Reply) -> None:
        self._context.tick()
        binding.writing = False
        stored = reply.stored or (tuple(write.after for write in writes) if reply.result is Result.DONE else ())
        binding.written = writes[: len(stored)]
        self._context.cluster.settle_writes(writes, stored)
        if not self._is_waiting(binding):
            self._unreserve_plugins(binding)
        elif reply.result is Result.DONE:
            self._check_again(binding)
        else:
            edited = writes[min(len(stored), len(writes) - 1)].after
            causes = (plugin.failure for plugin in binding.profile.pre_binds if type(edited) in plugin.reads)
            self._abort(binding, next(causes, "Binding failed"), reply.error or f"{edited.key} has changed")

    def _bound(self, binding: _Binding, reply: Reply) -> None:
        entry, decision = binding.entry, binding.decision
        if reply.result is Result.DONE:
            self._context.journal.decided(decision)
            note = f"Successfully assigned {entry.pod.key} to {decision.node}"
            self._api.emit(Event(entry.pod, "Scheduled", note, decision.profile))
            return
        self._context.tick()
        if reply.result is Result.FAILED and self._context.leading:
            self._abort(binding, "Binding rejected", reply.error)
        elif self._give_up(entry):
            self._context.show(entry, PodState.QUEUED)

    def _abort(self, binding: _Binding, cause: str, error: str) -> None:
        self._waiting.pop(binding.entry.pod.uid, None)
        self.fail(binding.entry, binding.decision, cause, error + self._on_abort(binding.entry, binding.decision.node))
        self._unreserve_plugins(binding)

    def _unreserve_plugins(self, binding: _Binding) -> None:
        cluster, written, binding.written = self._context.cluster, binding.written, ()
        if not written or not self._context.leading:
            return
        for plugin in reversed(binding.profile.reserves):
            try:
                for edited in plugin.unreserve(binding.entry.pod, written, cluster):
                    self.write((Write(cluster.store[type(edited)][edited.key], edited),))
            except Exception:  # The pod must still be tried again, and the other plugins must undo their edits.
                log.exception("%s could not undo its edits for %s", plugin.name, binding.entry.pod.key)

    def _give_up(self, entry: QueuedPod) -> bool:
        """Returns whether the pod still waits."""
        context = self._context
        context.cluster.unreserve(entry.pod.uid)
        context.journal.pod_changed(entry.pod.uid)
        if waiting := context.queue.holds(entry):
            context.retry(entry)
        return waiting
