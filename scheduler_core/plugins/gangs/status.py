"""What Berth writes to PodGroups."""

from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler_core.plugins.gangs.pod_groups import (
    PodGroup,
    PodGroupCondition,
    PodGroupStatus,
    VolcanoPodGroup,
    VolcanoStatus,
)

SCHEDULED, INITIALLY_SCHEDULED = "PodGroupScheduled", "PodGroupInitiallyScheduled"


def with_condition(group: PodGroup, why_waiting: str, now: float) -> PodGroup | None:
    """None if the PodGroup says so already. After v1alpha2, a condition that is once true stays true."""
    kind = SCHEDULED if group.served_as.endswith("/v1alpha2") else INITIALLY_SCHEDULED
    old = next((each for each in group.status.conditions if each.type == kind), None)
    status, reason = ("False", "Unschedulable") if why_waiting else ("True", "Scheduled")
    if old and (old.status, old.message) == (status, why_waiting):
        return None
    if old and old.status == "True" and (kind == INITIALLY_SCHEDULED or not why_waiting):
        return None
    since = old.last_transition_time if old and old.status == status else datetime.fromtimestamp(int(now), UTC)
    new = PodGroupCondition(type=kind, status=status, reason=reason, message=why_waiting, last_transition_time=since)
    others = (each for each in group.status.conditions if each is not old)
    return replace(group, status=PodGroupStatus(conditions=(*others, new)))


def enqueued(group: VolcanoPodGroup) -> VolcanoPodGroup | None:
    """Volcano's Jobs and Kubeflow's Training Operator make no pods while their PodGroup is Pending."""
    if group.status.phase in ("", "Pending") and not group.deleting:
        return replace(group, status=VolcanoStatus(phase="Inqueue"))
    return None
