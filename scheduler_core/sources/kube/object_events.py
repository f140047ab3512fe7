"""One object's events, read when someone asks. To watch all events would cost more than every other watch together."""

from urllib.parse import quote, urlencode

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.objects.events import AutoscalerEvent, autoscaler_events, failed_creates
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.sources.kube.checks import ask_once
from scheduler_core.sources.kube.client import Client
from scheduler_core.sources.kube.listing import ListPage
from scheduler_core.sources.kube.target import Target

TIMEOUT_SECONDS = 3


def read_autoscaler_events(target: Target, pod: Pod) -> list[AutoscalerEvent]:
    """Raises BadInput if the server is down, or does not let Berth list events."""
    return autoscaler_events(_events_of(target, "Pod", pod.namespace, pod.name))


def read_failed_create(target: Target, ref: WorkloadRef) -> str:
    """Empty if there is no such event, or if events cannot be read."""
    try:
        return failed_creates(_events_of(target, *ref)).get(ref, "")
    except BadInput:
        return ""


def _events_of(target: Target, kind: str, namespace: str, name: str) -> list[msgspec.Raw]:
    query = urlencode({"fieldSelector": f"involvedObject.kind={kind},involvedObject.name={name}"})

    async def ask(client: Client) -> list[msgspec.Raw]:
        body = await client.get(f"/api/v1/namespaces/{quote(namespace, safe='')}/events?{query}")
        return list(msgspec.json.decode(body, type=ListPage).items or ())

    return ask_once(target, ask, TIMEOUT_SECONDS)
