"""The real scheduler on a sandbox that holds a copy of the cluster, in virtual time."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from scheduler_core.advice.pace import Pace
from scheduler_core.cluster.signature import pod_signature
from scheduler_core.engine.queue.scheduling_queue import RETRY_REGARDLESS_SECONDS
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.errors import BadInput
from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy, stock_profile
from scheduler_core.sources.sandbox import kubelet, volumes
from scheduler_core.sources.sandbox.source import SandboxSource

CYCLES_PER_TURN = 16  # About what the live loop gets through before it lets the answers in.
MOST_OBJECTS = 250_000


class WhyPending(NamedTuple):
    cause: str
    message: str


def check_size(objects: Collection[Object]) -> None:
    if len(objects) > MOST_OBJECTS:
        raise BadInput(f"The cluster has {len(objects):,} objects, and the limit for a copy is {MOST_OBJECTS:,}.")


def serving(policy: Policy, scheduler_names: Iterable[str]) -> Policy:
    """The policy, with stock kube-scheduler standing in for each of these that is not its own."""
    return replace(policy, profiles=dict.fromkeys(scheduler_names, stock_profile()) | policy.profiles)


class Simulation:
    def __init__(self, objects: list[Object], policy: Policy, now: float, pace: Pace) -> None:
        check_size(objects)
        self._now, self._pace, self._cycles = now, pace, 0
        self._sandbox = SandboxSource((), lambda: self._now)
        self.world = self._sandbox.world
        self.scheduler = Scheduler(policy, self._sandbox.api, self.world.clock)
        self.scheduler.keep_no_evidence()
        self.cluster = self.scheduler.cluster
        self.on_preempted: Callable[[Pod, Pod], None] = lambda victim, preemptor: None
        self.world.connect(self.scheduler)
        ordered = sorted(objects, key=lambda obj: (type(obj) is not Node, obj.created if type(obj) is Pod else -1))
        for index, obj in enumerate(ordered):
            pace("Copying the cluster", index / len(ordered))
            self.world.put(obj)
            if type(obj) is Pod and obj.deleting:
                self.world.later(kubelet.STOP_SECONDS, lambda leaving=obj: self.world.delete(leaving))  # type: ignore[misc]
        self.scheduler.lead()

    def settle(self, stage: str) -> None:
        """Runs until no pod has been placed or evicted for longer than any backoff, termination or provisioning."""
        backoff = min(self.scheduler.policy.max_backoff, RETRY_REGARDLESS_SECONDS)
        patience, quiet = backoff + kubelet.STOP_SECONDS + volumes.PROVISION_SECONDS, 0
        first, expected = self._cycles, max(len(self.cluster.pending_pods()), 1)
        while quiet <= patience:
            quiet = 0 if self.run(lambda: self._pace(stage, min((self._cycles - first) / expected, 1))) else quiet + 1
            self._now += 1

    def run(self, give_way: Callable[[], None]) -> bool:
        """Does all that is due at this instant. Returns whether a pod was placed or evicted."""
        moved, events = False, self._sandbox.api.events
        while self._take_turn(give_way) | self.world.advance():
            while events:
                event = events.popleft()
                moved |= event.reason != "FailedScheduling"
                if event.reason == "Preempted" and event.related:
                    self.on_preempted(event.pod, event.related)
        return moved

    def _take_turn(self, give_way: Callable[[], None]) -> bool:
        """As the live loop does."""
        first = self._cycles
        while self._cycles - first < CYCLES_PER_TURN and self.scheduler.step():
            self._cycles += 1
            give_way()
        return self._cycles > first

    def node_of(self, pod: Pod) -> str:
        """Bound or reserved."""
        current = self.cluster.pods.get(pod.uid)
        return (current.spec.node_name or self.cluster.reserved.get(pod.uid, "")) if current else ""

    def refusals(self, pods: Iterable[Pod]) -> Iterator[WhyPending]:
        """Why each of these pods has no node now."""
        known: dict[Hashable, WhyPending] = {}
        for pod in pods:
            key = pod_signature(pod, self.cluster)
            if key not in known:
                self._pace("Explaining", 1)
                known[key] = self._refusal(pod)
            yield known[key]

    def _refusal(self, pod: Pod) -> WhyPending:
        if gates := pod.spec.scheduling_gates:
            return WhyPending("Scheduling gates", f"Waiting for its gates: {', '.join(gate.name for gate in gates)}.")
        if (profile := self.scheduler.policy.profiles.get(pod.spec.scheduler_name)) is None:
            return WhyPending("No profile", f"The policy has no profile named {pod.spec.scheduler_name}.")
        verdict = judge(pod, profile, self.cluster)
        if verdict.fits:
            return WhyPending("Not bound", f"It fits on {verdict.chosen}, but could not be bound there.")
        return WhyPending(verdict.cause, verdict.message)
