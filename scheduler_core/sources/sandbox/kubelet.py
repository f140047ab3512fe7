"""What becomes of a pod once it has a node."""

from msgspec.structs import replace

from scheduler_core.objects.base import Condition, find_condition
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodStatus
from scheduler_core.sources.sandbox.world import World

START_SECONDS = 1.0
STOP_SECONDS = 2.0


def with_condition(world: World, status: PodStatus, condition: Condition) -> PodStatus:
    before = find_condition(status.conditions, condition.type)
    since = before.last_transition_time if before and before.status == condition.status else world.now
    others = (other for other in status.conditions if other is not before)
    return replace(status, conditions=(*others, replace(condition, last_transition_time=since)))


def put_status(world: World, pod: Pod, status: PodStatus) -> None:
    world.put(Pod(metadata=pod.metadata, spec=pod.spec, status=status))


def start(world: World, pod: Pod) -> None:
    def run() -> None:
        if (current := world.current(pod)) and not current.deleting:
            status = replace(current.status, phase="Running", start_time=world.now)
            put_status(world, current, with_condition(world, status, Condition(type="Ready", status="True")))

    world.later(START_SECONDS, run)


def stop(world: World, pod: Pod) -> None:
    """A placed pod holds its room while it terminates."""
    if not pod.spec.node_name:
        world.delete(pod)
    elif not pod.deleting:
        world.put(Pod(metadata=replace(pod.metadata, deletion_timestamp=world.now), spec=pod.spec, status=pod.status))
        world.later(STOP_SECONDS, lambda: world.delete(pod))
