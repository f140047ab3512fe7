"""Writes a ResourceClaim's allocation and its reservations.

Several pods may share a claim, and drivers write to it too, so an edit is applied to the claim as it stands, provided
that its allocation is the expected one. This is also the only place that sees a driver's opaque configuration.
"""

import asyncio
import re
import sys
import time
from http import HTTPStatus
from typing import Any

import msgspec

from scheduler_core.objects.base import Meta
from scheduler_core.objects.devices import FINALIZER, Allocation, DeviceClass, ResourceClaim, names_request
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube import clients, pod_writes
from scheduler_core.sources.kube.backoff import back_off
from scheduler_core.sources.kube.client import MERGE_PATCH, ApiError, Request
from scheduler_core.sources.kube.paths import object_path
from scheduler_core.sources.kube.write_queue import RateLimitedClient

ATTEMPTS = 5
PROTOBUF = "application/vnd.kubernetes.protobuf"

ClaimJson = dict[str, Any]


class ClaimChanged(ApiError):
    """The edit no longer applies."""

    def __init__(self, claim: ResourceClaim, change: str) -> None:
        super().__init__(HTTPStatus.PRECONDITION_FAILED, f"the ResourceClaim {claim.key} {change}")


class ClaimWrite:
    def __init__(self, before: ResourceClaim | None, after: ResourceClaim, client: RateLimitedClient) -> None:
        self._before, self._after, self._client = before, after, client
        self._allocates = after.status.allocation is not None and not (before and before.status.allocation)
        self._in_doubt_until = 0.0

    async def send(self) -> ResourceClaim:
        """Returns the claim as stored. An ApiError means that its status was not written, and will not be."""
        for attempt in range(ATTEMPTS):
            try:
                return await self._try(first=not attempt)
            except ApiError as error:
                failure = error
            if pod_writes.may_still_commit(failure):
                await back_off(attempt, failure.retry_after)
            elif failure.status != HTTPStatus.CONFLICT:
                break
        # The devices stay taken until the server cannot be holding a write of ours any more.
        while self._in_doubt_until:
            await asyncio.sleep(self._in_doubt_until - time.monotonic())
            try:
                live = _decode(await self._read())
                if self._status_patch(live):
                    break
                return live
            except ApiError as error:
                if isinstance(error, ClaimChanged) or error.status == HTTPStatus.NOT_FOUND:
                    break
                await back_off(sys.maxsize)
        if failure.status == HTTPStatus.UNPROCESSABLE_ENTITY:  # The server quotes the value, configuration and all.
            raise ApiError(failure.status, re.split(r'[{\[]["{]|value: ', str(failure))[0].rstrip(": "))
        raise failure

    async def _try(self, first: bool) -> ResourceClaim:
        before = self._before
        if before is None and first:
            body = await self._create()
        elif before and first and self._allocates and FINALIZER not in before.metadata.finalizers:
            body = await self._add_finalizer(before)  # Its answer saves a read.
        else:
            body = await self._read()
        live = _decode(body)
        if not (status := self._status_patch(live)):
            return live
        if allocation := status.get("allocation"):
            if FINALIZER not in live.metadata.finalizers:
                live = _decode(body := await self._add_finalizer(live))
            status["allocation"] = await self._with_config(allocation, body)
        try:
            return _decode(await self._patch(live, "/status", {"status": status}))
        except ApiError as error:
            if pod_writes.may_still_commit(error):
                self._in_doubt_until = time.monotonic() + clients.SERVER_TIMEOUT_SECONDS
            raise

    def _status_patch(self, live: ResourceClaim) -> ClaimJson:
        """What is left to write. Raises ClaimChanged."""
        before, after = self._before, self._after
        if before and before.metadata.uid and before.metadata.uid != live.metadata.uid:
            raise ClaimChanged(live, "was made anew")
        if not after.metadata.uid and live.controller != after.controller:
            raise ClaimChanged(live, "belongs to another pod")
        had = before.status.reserved_for if before else ()
        added = [each for each in after.status.reserved_for if each not in had]
        removed = {each.uid for each in had if not after.is_reserved_for(each.uid)}
        consumers = [each for each in live.status.reserved_for if each.uid not in removed]
        consumers += [each for each in added if not live.is_reserved_for(each.uid)]
        patch: ClaimJson = {} if tuple(consumers) == live.status.reserved_for else {"reservedFor": consumers or None}
        if added and patch and live.deleting:
            raise ClaimChanged(live, "is being deleted")
        if self._allocates and live.status.allocation is None:
            return patch | {"allocation": after.status.allocation}
        if after.status.allocation is None and live.status.allocation is None:
            return {}
        if _devices(live) != _devices(after if after.status.allocation or not before else before):
            raise ClaimChanged(live, "was allocated by someone else" if live.results else "was deallocated")
        if after.status.allocation is None and not consumers:
            return patch | {"allocation": None, "devices": None}
        if not (added or removed or all(live.is_reserved_for(each.uid) for each in after.status.reserved_for)):
            raise ClaimChanged(live, "has lost a reservation")
        return patch

    async def _with_config(self, allocation: Allocation, claim: bytes) -> ClaimJson:
        """The classes' configuration goes first, so that the claim's own overrides it."""
        document: ClaimJson = msgspec.to_builtins(allocation)
        chosen = {result.request for result in allocation.devices.results}
        requests = [each for request in self._after.spec.devices.requests for each in request.alternatives.items()]
        config = []
        for class_name in document.pop("configuredClasses", ()):
            path = object_path(DeviceClass(metadata=Meta(name=class_name)))
            spec = msgspec.json.decode(await self._client.send(Request("GET", path)))["spec"]
            names = [name for name, each in requests if name in chosen and each.device_class_name == class_name]
            config += [entry | {"source": "FromClass", "requests": names} for entry in spec.get("config") or ()]
        for entry in msgspec.json.decode(claim)["spec"]["devices"].get("config") or ():
            names = entry.get("requests") or []
            if not names or any(names_request(tuple(names), name) for name in chosen):
                config.append(entry | {"source": "FromClaim"})
        if config:
            document.setdefault("devices", {})["config"] = config
        return document

    async def _create(self) -> bytes:
        claim = self._after
        metadata = msgspec.to_builtins(claim.metadata) | {"finalizers": [FINALIZER]}
        body = {"apiVersion": claim.api_version, "kind": "ResourceClaim", "metadata": metadata, "spec": claim.spec}
        return await self._client.send(Request("POST", object_path(claim).rpartition("/")[0], body))

    async def _add_finalizer(self, claim: ResourceClaim) -> bytes:
        try:
            return await self._patch(claim, "", {"metadata": {"finalizers": [*claim.metadata.finalizers, FINALIZER]}})
        except ApiError as error:
            if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
        # The spec is immutable down to the spaces in its opaque configuration, which any write in JSON takes out.
        path = object_path(claim)
        stored = await self._client.send(Request("GET", path, accept=PROTOBUF))
        body = await self._client.send(Request("PUT", path, _with_finalizer(stored), PROTOBUF))
        if _decode(body).status != claim.status or _decode(body).uid != claim.uid:
            raise ApiError(HTTPStatus.CONFLICT, f"the ResourceClaim {claim.key} has changed")
        return body

    async def _patch(self, claim: ResourceClaim, subresource: str, patch: ClaimJson) -> bytes:
        """A merge patch replaces whole lists, so it names the version whose lists were edited."""
        patch.setdefault("metadata", {})["resourceVersion"] = claim.metadata.resource_version
        path = f"{object_path(claim)}{subresource}?timeout={clients.SERVER_TIMEOUT_SECONDS}s"
        return await self._client.send(Request("PATCH", path, patch, MERGE_PATCH))

    async def _read(self) -> bytes:
        return await self._client.send(Request("GET", object_path(self._after)))


async def name_in_pod_status(claim: ResourceClaim, client: RateLimitedClient) -> None:
    """Tells the kubelet of the claim that serves a pod's extended resources."""
    if claim.request_mappings and (owner := claim.controller) and claim.is_reserved_for(owner.uid):
        pod = Pod(metadata=Meta(name=owner.name, namespace=claim.namespace))
        status = {"resourceClaimName": claim.name, "requestMappings": claim.request_mappings}
        patch = {"metadata": {"uid": owner.uid}, "status": {"extendedResourceClaimStatus": status}}
        body = await client.send(Request("PATCH", f"{object_path(pod)}/status", patch, MERGE_PATCH), retries=ATTEMPTS)
        if "extendedResourceClaimStatus" not in msgspec.json.decode(body)["status"]:
            raise ApiError(HTTPStatus.NOT_IMPLEMENTED, "the API server has the feature DRAExtendedResource turned off")


def _with_finalizer(stored: bytes) -> bytes:
    """After four magic bytes come the object's type, as field 1, and the object, as field 2.

    A repeated message is merged with the first, so the object gains the finalizer from a second `metadata`.
    """
    _, type_ends = _field_at(stored, 4)
    start, end = _field_at(stored, type_ends)
    return stored[:type_ends] + _field(2, stored[start:end] + _field(1, _field(14, FINALIZER.encode())))


def _field_at(message: bytes, position: int) -> tuple[int, int]:
    """Where the content of a length-delimited protobuf field starts and ends."""
    length = 0
    for count, byte in enumerate(message[position + 1 : position + 11]):
        length |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return position + count + 2, position + count + 2 + length
    raise ApiError(0, "The answer was not a ResourceClaim")


def _field(number: int, content: bytes) -> bytes:
    head, length = [number << 3 | 2], len(content)
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content


def _decode(body: bytes) -> ResourceClaim:
    try:
        return msgspec.json.decode(body, type=ResourceClaim)
    except msgspec.DecodeError:
        raise ApiError(0, "The answer was not a ResourceClaim") from None


def _devices(claim: ResourceClaim) -> object:
    allocation = claim.status.allocation
    return allocation and ([(each.request, each.id) for each in claim.results], allocation.node_selector)
