"""The scheduler's writes, with the checks that an API server makes."""

from collections import deque
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from scheduler_core.engine.ports import Done, Event, Reply, Result, StatusUpdate, Wanted, Write, always
from scheduler_core.objects.pod import Pod
from scheduler_core.simulation.api_server import PREEMPTED, ApiServer

KEPT_EVENTS = 1000
MOST_OPEN_BINDS = 256


class SchedulerApi:
    def __init__(self, server: ApiServer) -> None:
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self.on_preempted: Callable[[Pod, Pod], None] = lambda victim, preemptor: None
        self.before_eviction: Callable[[Pod], None] = lambda victim: None
        self._server, self._world = server, server.world
        self._open_binds = 0
        self._static_victims: set[str] = set()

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
            status = self._server.with_condition(current.status, "PodScheduled", "True")
            status.nominated_node_name = ""
            self._world.put(current.placed_on(node).with_status(status))
            return Reply(Result.DONE)

        self._open_binds += 1
        self._soon(write, done)

    def write_status(self, pod: Pod, update: StatusUpdate, urgent: bool, done: Done, wanted: Wanted = always) -> None:
        def write() -> Reply:
            current = self._world.current(pod)
            if not (current and current.pending and wanted()):
                return Reply(Result.OBSOLETE)
            status = replace(current.status, nominated_node_name=update.nominated_node)
            if update.reason:
                status = self._server.with_condition(status, "PodScheduled", "False", update.reason, update.message)
            self._world.put(replace(current, status=status))
            return Reply(Result.DONE)

        self._soon(write, done)

    def evict(self, victim: Pod, preemptor: Pod, done: Done, wanted: Wanted = always) -> None:
        def write() -> Reply:
            if not ((current := self._world.current(victim)) and wanted()):
                return Reply(Result.OBSOLETE)
            if current.is_static:
                # It keeps running when its mirror is deleted, so a real scheduler would preempt it for ever.
                if current.key in self._static_victims:
                    return Reply(Result.FAILED, "it is a static pod, which only its kubelet can stop")
                self._static_victims.add(current.key)
            self.on_preempted(current, preemptor)
            self._server.delete(current, PREEMPTED)
            return Reply(Result.DONE)

        self.before_eviction(victim)
        self._soon(write, done)

    def update(self, writes: Sequence[Write], done: Done) -> None:
        def write() -> Reply:
            for before, after in writes:
                if self._world.get(type(after), after.key) != before:
                    return Reply(Result.FAILED, f"{after.key} has changed")
                self._world.put(after)
            return Reply(Result.DONE)

        self._soon(write, done)

    def emit(self, event: Event) -> None:
        self.events.append(event)

    def _soon(self, write: Callable[[], Reply], done: Done) -> None:
        self._world.later(0, lambda: done(write()))
