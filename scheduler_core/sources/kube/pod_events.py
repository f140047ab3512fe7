"""One pod's events, read when someone asks. To watch all events would cost more than every other watch together."""

from urllib.parse import quote, urlencode

import msgspec

from scheduler_core.objects.autoscaling import AutoscalerEvent, autoscaler_events
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube.checks import ask_once
from scheduler_core.sources.kube.client import Client
from scheduler_core.sources.kube.listing import ListPage
from scheduler_core.sources.kube.target import Target

TIMEOUT_SECONDS = 3


def read_autoscaler_events(target: Target, pod: Pod) -> list[AutoscalerEvent]:
    """Raises BadInput if the server is down, or does not let Berth list events."""
    query = urlencode({"fieldSelector": f"involvedObject.kind=Pod,involvedObject.name={pod.name}"})

    async def ask(client: Client) -> list[AutoscalerEvent]:
        body = await client.get(f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/events?{query}")
        return autoscaler_events(msgspec.json.decode(body, type=ListPage).items or ())

    return ask_once(target, ask, TIMEOUT_SECONDS)
