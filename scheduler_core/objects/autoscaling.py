"""What a cluster's autoscaler has said of a pod. It says so only in events."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import msgspec

from scheduler_core.objects.base import Model
from scheduler_core.objects.pod import Pod

# The first two are Cluster Autoscaler's, and the last is Karpenter's.
REASONS = ("TriggeredScaleUp", "NotTriggerScaleUp", "Nominated")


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


def autoscaler_events(events: Iterable[msgspec.Raw]) -> list[AutoscalerEvent]:
    """An event that cannot be read is passed over: no verdict depends on one."""
    found = []
    for raw in events:
        with suppress(msgspec.DecodeError):
            event = msgspec.json.decode(raw, type=_Event)
            about = event.involved_object or event.regarding
            if event.reason in REASONS and about and about.kind == "Pod":
                observed = event.series.last_observed_time if event.series else None
                at = observed or event.last_timestamp or event.deprecated_last_timestamp or event.event_time
                key = f"{about.namespace or 'default'}/{about.name}"
                found.append(AutoscalerEvent(key, about.uid, event.reason, event.message or event.note, at))
    return found


def latest_about(pod: Pod, events: Iterable[AutoscalerEvent]) -> AutoscalerEvent | None:
    """Not of an earlier pod with the same name."""
    own = (event for event in events if event.pod_key == pod.key and event.pod_uid in ("", pod.uid))
    return max(own, key=lambda event: event.at.timestamp() if event.at else 0, default=None)
