"""Events in the events.k8s.io API, as kube-scheduler writes them. A repeat counts up the first one's series."""

import logging
import time
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from scheduler_core.engine.ports import Event, Reply, Result
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube.client import MERGE_PATCH, ApiError, Request
from scheduler_core.sources.kube.timestamps import micro_timestamp
from scheduler_core.sources.kube.write_queue import RateLimitedClient, WriteQueue

log = logging.getLogger(__name__)

CAPACITY = 60_000
MAX_DELAY_SECONDS = 30  # How long an event lets binds go first.
REMEMBERED = 20_000  # For so many pods, a repeated refusal counts up the earlier event.
NOTE_BYTES = 1024
NAME_LENGTH = 253
RETRIES = 5
TYPE_AND_ACTION = {
    "Scheduled": ("Normal", "Binding"),
    "FailedScheduling": ("Warning", "Scheduling"),
    "Preempted": ("Normal", "Preempting"),
}


def event_max_delay(queue: WriteQueue) -> float:
    """A queue that is filling up stops giving way, well before one slow write would make it drop events."""
    return MAX_DELAY_SECONDS if queue.open <= CAPACITY / 4 else 0


@dataclass(slots=True)
class EventSeries:
    event: Event
    first_ns: int
    last_at: float
    count: int = 1
    written: int = 0  # The count that the server has.
    queued: bool = False


class Events:
    def __init__(self, queue: WriteQueue, instance: str) -> None:
        self.dropped = 0
        self._queue, self._instance = queue, instance
        self._refusals: OrderedDict[str, EventSeries] = OrderedDict()  # The latest of each pod, by UID.

    def emit(self, event: Event) -> None:
        series = self._series(event)
        if series.queued:
            return
        queue, namespace = self._queue, event.pod.namespace
        # A namespace whose events hang must leave room in the queue for those of the others.
        if queue.open >= (CAPACITY // 2 if queue.is_stalled(namespace) else CAPACITY):
            self.dropped += 1
            return
        series.queued = True
        queue.put(namespace, partial(self._write, series), partial(self._finished, series))

    def _series(self, event: Event) -> EventSeries:
        series, now = self._refusals.pop(event.pod.uid, None), time.time_ns()
        if series and series.event.reason == event.reason and series.event.note == event.note:
            series.count += 1
            series.last_at = now / 1e9
        else:
            series = EventSeries(event, now, now / 1e9)
        if event.reason == "FailedScheduling":
            self._refusals[event.pod.uid] = series
            if len(self._refusals) > REMEMBERED:
                self._refusals.popitem(last=False)
        return series

    def _finished(self, series: EventSeries, reply: Reply) -> None:
        series.queued = False
        if reply.result is Result.FAILED:
            self.dropped += 1
            if self.dropped.bit_count() == 1:  # Logged at 1, 2, 4, 8 and so on.
                log.warning("Dropped an event (%d so far): %s", self.dropped, reply.error)

    async def _write(self, series: EventSeries, client: RateLimitedClient) -> Reply:
        while (count := series.count) != series.written:
            try:
                await client.send(self._request(series), RETRIES)
            except ApiError as error:
                if series.written and error.status == HTTPStatus.NOT_FOUND:  # Events expire.
                    count = 0
                elif error.status != HTTPStatus.CONFLICT:  # A conflict means that an earlier try arrived.
                    raise
            series.written = count
        return Reply(Result.DONE)

    def _request(self, series: EventSeries) -> Request:
        pod, reason, note, reporter, related = series.event
        path = f"/apis/events.k8s.io/v1/namespaces/{pod.namespace}/events"
        suffix = f".{series.first_ns:x}"
        name = pod.name[: NAME_LENGTH - len(suffix)].rstrip(".-") + suffix
        repeats = None
        if series.count > 1:
            repeats = {"count": series.count, "lastObservedTime": micro_timestamp(series.last_at)}
        if series.written:
            return Request("PATCH", f"{path}/{name}", {"series": repeats}, MERGE_PATCH)
        kind, action = TYPE_AND_ACTION[reason]
        body = {
            "metadata": {"name": name},
            "eventTime": micro_timestamp(series.first_ns / 1e9),
            "series": repeats,
            "type": kind,
            "action": action,
            "reason": reason,
            "note": shorten(note),
            "regarding": _reference(pod),
            "related": related and _reference(related),
            "reportingController": reporter,
            "reportingInstance": self._instance,
        }
        return Request("POST", path, body)


def shorten(note: str) -> str:
    encoded = note.encode()
    return note if len(encoded) <= NOTE_BYTES else encoded[: NOTE_BYTES - 4].decode(errors="ignore") + " ..."


def _reference(pod: Pod) -> dict[str, str]:
    return {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.metadata.uid}
