"""What a cluster says only in events: an autoscaler of a pod, and a controller of a pod that it could not create."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

import msgspec

from scheduler_core.objects.base import Model
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WorkloadRef

# The first two are Cluster Autoscaler's, and the last is Karpenter's.
REASONS = ("TriggeredScaleUp", "NotTriggerScaleUp", "Nominated")
FAILED_CREATE = "FailedCreate"


class _Subject(Model):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Series(Model):
    last_observed_time: datetime | None = None


class _Event(Model):
    """With the field names of both v1 and events.k8s.io/v1."""

    reason: str = ""
    involved_object: _Subject | None = None
    regarding: _Subject | None = None
    message: str = ""
    note: str = ""
    series: _Series | None = None
    last_timestamp: datetime | None = None
    deprecated_last_timestamp: datetime | None = None
    event_time: datetime | None = None


class AutoscalerEvent(msgspec.Struct):
    pod_key: str
    pod_uid: str
    reason: str
    message: str
    at: datetime | None

    def as_manifest(self) -> dict[str, object]:
        namespace, _, name = self.pod_key.partition("/")
        about = _Subject(kind="Pod", namespace=namespace, name=name, uid=self.pod_uid)
        fields = {"involvedObject": about, "reason": self.reason, "message": self.message, "lastTimestamp": self.at}
        return {"apiVersion": "v1", "kind": "Event", **fields}


def _read(events: Iterable[msgspec.Raw], *reasons: str) -> Iterator[tuple[_Subject, str, str, datetime | None]]:
    """The subject, reason, message and time. An event that cannot be read is passed over: no verdict depends on one."""
    for raw in events:
        with suppress(msgspec.DecodeError):
            event = msgspec.json.decode(raw, type=_Event)
            if event.reason in reasons and (about := event.involved_object or event.regarding):
                observed = event.series.last_observed_time if event.series else None
                at = observed or event.last_timestamp or event.deprecated_last_timestamp or event.event_time
                yield about, event.reason, event.message or event.note, at


def autoscaler_events(events: Iterable[msgspec.Raw]) -> list[AutoscalerEvent]:
    return [
        AutoscalerEvent(f"{about.namespace or 'default'}/{about.name}", about.uid, reason, message, at)
        for about, reason, message, at in _read(events, *REASONS)
        if about.kind == "Pod"
    ]


def failed_creates(events: Iterable[msgspec.Raw]) -> dict[WorkloadRef, str]:
    """The latest FailedCreate message of each workload."""
    found = sorted(_read(events, FAILED_CREATE), key=lambda event: event[3].timestamp() if event[3] else 0)
    return {WorkloadRef(about.kind, about.namespace or "default", about.name): text for about, _, text, _ in found}


def latest_about(pod: Pod, events: Iterable[AutoscalerEvent]) -> AutoscalerEvent | None:
    """Not of an earlier pod with the same name."""
    own = (event for event in events if event.pod_key == pod.key and event.pod_uid in ("", pod.uid))
    return max(own, key=lambda event: event.at.timestamp() if event.at else 0, default=None)
