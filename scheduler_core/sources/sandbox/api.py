"""The scheduler's writes, with the checks that an API server makes."""

from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from scheduler_core.engine.ports import Done, Event, Reply, Result, StatusUpdate, VolumeChoice, Wanted, always
from scheduler_core.objects.base import Condition
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodStatus
from scheduler_core.sources.sandbox import kubelet, volumes
from scheduler_core.sources.sandbox.world import World

KEPT_EVENTS = 1000
MOST_OPEN_BINDS = 256
_PREEMPTED = "PreemptionByScheduler"


class SandboxApi:
    def __init__(self, world: World) -> None:
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self._world = world
        self._open_binds = 0

    @property
    def can_bind(self) -> bool:
        return self._open_binds < MOST_OPEN_BINDS

    def can_bind_in(self, namespace: str) -> bool:
        return True

    def bind(self, pod: Pod, node: str, done: Done) -> None:
        def write() -> Reply:
            self._open_binds -= 1
            current = self._world.current(pod)
            if not (current and current.pending):
                return Reply(Result.OBSOLETE)
            status = self._with(current, Condition(type="PodScheduled", status="True"), nominated_node_name="")
            kubelet.put_status(self._world, current.placed_on(node), status)
            kubelet.start(self._world, current)
            return Reply(Result.DONE)

        self._open_binds += 1
        self._soon(write, done)

    def write_status(self, pod: Pod, update: StatusUpdate, urgent: bool, done: Done, wanted: Wanted = always) -> None:
        def write() -> Reply:
            current = self._world.current(pod)
            if not (current and current.pending and wanted()):
                return Reply(Result.OBSOLETE)
            condition = Condition(type="PodScheduled", status="False", reason=update.reason, message=update.message)
            status = self._with(current, condition, nominated_node_name=update.nominated_node)
            kubelet.put_status(self._world, current, status)
            return Reply(Result.DONE)

        self._soon(write, done)

    def evict(self, victim: Pod, preemptor: Pod, done: Done, wanted: Wanted = always) -> None:
        def write() -> Reply:
            if not ((current := self._world.current(victim)) and wanted()):
                return Reply(Result.OBSOLETE)
            status = self._with(current, Condition(type="DisruptionTarget", status="True", reason=_PREEMPTED))
            kubelet.stop(self._world, Pod(metadata=current.metadata, spec=current.spec, status=status))
            return Reply(Result.DONE)

        self._soon(write, done)

    def claim_volumes(self, choices: list[VolumeChoice], node: str, done: Done) -> None:
        def write() -> Reply:
            for choice in choices:
                if problem := self._claim(choice, node):
                    return Reply(Result.FAILED, problem)
            return Reply(Result.DONE)

        self._soon(write, done)

    def emit(self, event: Event) -> None:
        self.events.append(event)

    def _claim(self, choice: VolumeChoice, node_name: str) -> str:
        world = self._world
        claim, node = world.current(choice.claim), world.get(Node, node_name)
        if not (claim and node):
            return f"claim {choice.claim.key} or node {node_name} is gone"
        if choice.volume is None:
            volumes.provision(world, claim, node)
        elif (volume := world.current(choice.volume)) and (not volume.spec.claim_ref or volume.is_promised_to(claim)):
            volumes.bond(world, claim, volume)
        else:
            return f"volume {choice.volume.name} is gone or taken"
        return ""

    def _with(self, pod: Pod, condition: Condition, **fields: str) -> PodStatus:
        return kubelet.with_condition(self._world, replace(pod.status, **fields), condition)

    def _soon(self, write: Callable[[], Reply], done: Done) -> None:
        self._world.later(0, lambda: done(write()))
