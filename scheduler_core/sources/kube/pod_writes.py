"""Binds, status writes and evictions.

Each names the pod's UID, because StatefulSets reuse names. Binds and status writes also name the version that was
judged. That keeps `PodScheduled=False` off a pod that has been bound, and makes a bind that was stuck on its way fail
once the next leader has written to the pod.
"""

import asyncio
import re
import sys
import time
from http import HTTPStatus

import msgspec

from scheduler_core.engine.ports import Reply, Result, StatusUpdate, Wanted
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube import clients
from scheduler_core.sources.kube.backoff import back_off
from scheduler_core.sources.kube.client import STRATEGIC_PATCH, ApiError, Request
from scheduler_core.sources.kube.paths import object_path
from scheduler_core.sources.kube.timestamps import timestamp
from scheduler_core.sources.kube.write_queue import RateLimitedClient

DONE, OBSOLETE = Reply(Result.DONE), Reply(Result.OBSOLETE)
ATTEMPTS = 4
# How the server says that a pod is gone or is not the one that was named.
NOT_THAT_POD = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)
_FROM_ADMISSION = re.compile(r'Internal error occurred: failed calling webhook "|admission webhook ".*" denied')


async def bind(pod: Pod, node: str, client: RateLimitedClient) -> Reply:
    path = f"{object_path(pod)}/binding"
    in_doubt_until = 0.0
    for attempt in range(ATTEMPTS):
        binding = {"metadata": _exactly(pod), "target": {"kind": "Node", "name": node}}
        try:
            await client.send(Request("POST", path, binding), server_timeout=clients.SERVER_TIMEOUT_SECONDS)
            return DONE
        except ApiError as error:
            failure = error
        if in_doubt := may_still_commit(failure):
            in_doubt_until = time.monotonic() + clients.SERVER_TIMEOUT_SECONDS
        live = await read_back(pod, client, insist=bool(in_doubt_until))
        if live is None or live.spec.node_name or live.deleting:
            return settled(live, node)
        if in_doubt:
            await back_off(attempt, failure.retry_after)
        elif not _outdated(pod, live, failure):
            break
        pod = live
    if in_doubt_until:
        await asyncio.sleep(in_doubt_until - time.monotonic())
        if (live := await read_back(pod, client, insist=True)) is None or live.spec.node_name:
            return settled(live, node)
    return Reply(Result.FAILED, str(failure))


def may_still_commit(failure: ApiError) -> bool:
    """A gateway, or the API server itself, can give up on a request that etcd goes on to commit."""
    if _FROM_ADMISSION.match(str(failure)):  # Admission comes before the write.
        return False
    return failure.status in (0, HTTPStatus.REQUEST_TIMEOUT) or failure.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def settled(live: Pod | None, node: str) -> Reply:
    return DONE if live and live.spec.node_name == node else OBSOLETE


async def write_status(pod: Pod, update: StatusUpdate, wanted: Wanted, client: RateLimitedClient) -> Reply:
    for _ in range(ATTEMPTS):
        if not wanted():
            return OBSOLETE
        condition = {"type": "PodScheduled", "status": "False", "reason": update.reason, "message": update.message}
        if (before := pod.scheduled_condition) is None or before.status != "False":
            condition["lastTransitionTime"] = timestamp()
        status: dict[str, object] = {"nominatedNodeName": update.nominated_node or None}
        if update.reason:
            status["conditions"] = [condition]
        try:
            await client.send(_status_patch(pod, _exactly(pod), status), retries=ATTEMPTS)
            return DONE
        except ApiError as error:
            if error.status not in NOT_THAT_POD:
                raise
            failure = error
        live = await read_back(pod, client)
        if live is None or not live.pending:
            return OBSOLETE
        if not _outdated(pod, live, failure):
            break
        pod = live
    return Reply(Result.FAILED, str(failure))


async def evict(victim: Pod, preemptor: Pod, wanted: Wanted, client: RateLimitedClient) -> Reply:
    if not wanted():
        return OBSOLETE
    taker = "a higher priority pod" if preemptor.priority > victim.priority else f"pod {preemptor.key}"
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{preemptor.spec.scheduler_name}: preempting to accommodate {taker}",
        "lastTransitionTime": timestamp(),
    }
    same_pod = {"uid": victim.metadata.uid}
    try:
        await client.send(_status_patch(victim, same_pod, {"conditions": [condition]}), retries=ATTEMPTS)
        await client.send(Request("DELETE", object_path(victim), {"preconditions": same_pod}), retries=ATTEMPTS)
    except ApiError as error:
        if error.status in NOT_THAT_POD and await read_back(victim, client) is None:
            return OBSOLETE
        raise
    return DONE


def _exactly(pod: Pod) -> dict[str, str]:
    meta = pod.metadata
    return {"name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version}


def _outdated(sent: Pod, live: Pod, failure: ApiError) -> bool:
    return failure.status == HTTPStatus.CONFLICT and live.metadata.resource_version != sent.metadata.resource_version


def _status_patch(pod: Pod, metadata: dict[str, str], status: object) -> Request:
    return Request("PATCH", f"{object_path(pod)}/status", {"metadata": metadata, "status": status}, STRATEGIC_PATCH)


async def read_back(pod: Pod, client: RateLimitedClient, insist: bool = False) -> Pod | None:
    """None if the pod was deleted or recreated. Retries while the server is down, and on any fault if `insist`."""
    while True:
        try:
            body = await client.send(Request("GET", object_path(pod)), retries=sys.maxsize)
            live = msgspec.json.decode(body, type=Pod)
        except (ApiError, msgspec.DecodeError) as error:
            if isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND:
                return None
            if not insist:
                raise
            await back_off(sys.maxsize)
        else:
            return live if live.uid == pod.uid else None
