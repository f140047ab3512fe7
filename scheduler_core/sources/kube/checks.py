"""Single questions to a cluster, for commands. Each runs a loop of its own, and raises BadInput if it cannot ask."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.files.written_templates import written_template
from scheduler_core.objects.base import Object
from scheduler_core.objects.events import REASONS, AutoscalerEvent, autoscaler_events
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import RollsOut, WorkloadRef
from scheduler_core.policy.schema import LeaderElection
from scheduler_core.sources.kube.backoff import back_off
from scheduler_core.sources.kube.client import ApiError, Client, Request, Untrusted
from scheduler_core.sources.kube.credentials import Credentials
from scheduler_core.sources.kube.discovery import served_version
from scheduler_core.sources.kube.listing import Bare, ListPage, Reader
from scheduler_core.sources.kube.permissions import Permission, needed_permissions
from scheduler_core.sources.kube.target import Target
from scheduler_core.sources.kube.version import read_version, version_if_told

T = TypeVar("T")

RETRIES = 3


class ClusterIdentity(NamedTuple):
    server: str
    uid: str | None = None  # Of the kube-system namespace. None if the server is down or will not tell.
    version: str = ""
    problem: str = ""


class Listing(NamedTuple):
    objects: list[Object]
    forbidden_kinds: tuple[str, ...]
    undecodable: int
    failed_kinds: tuple[str, ...] = ()  # Optional kinds that the API server failed to list.
    autoscaler_events: Sequence[AutoscalerEvent] = ()
    written_templates: Mapping[WorkloadRef, bytes] = {}  # As in a Dump.
    server_version: str = ""


class _TemplateKeepingReader(Reader):
    """A command compares whole templates with those of manifests. A watch, whose objects are stored, keeps none."""

    def __init__(self, client: Client, kind: type[Object], templates: dict[WorkloadRef, bytes]) -> None:
        super().__init__(client, kind)
        self._templates = templates

    def decode(self, raw: msgspec.Raw) -> Object | None:
        if isinstance(obj := super().decode(raw), RollsOut):
            self._templates[WorkloadRef.of(obj)] = written_template(raw)
        return obj


def identify(target: Target) -> ClusterIdentity:
    """A server that is merely down is no error here: it is reported in `problem`."""

    async def ask(client: Client) -> ClusterIdentity:
        identity = ClusterIdentity(client.credentials.server)
        try:
            identity = identity._replace(version=await read_version(client))
            namespace = msgspec.json.decode(await client.get("/api/v1/namespaces/kube-system"), type=Bare)
        except ApiError as error:
            # The server lets anyone ask for its version, so a kubeconfig without a credential gets this far.
            if error.status == HTTPStatus.UNAUTHORIZED or isinstance(error, Untrusted):
                raise
            if error.transient:
                return identity._replace(problem=str(error))
            if not identity.version or "system:anonymous" in str(error):
                raise BadInput(f"{identity.server} refused {target}: {error}") from None
            return identity
        return identity._replace(uid=namespace.metadata.uid)

    return ask_once(target, ask, silence_timeout=5)


def list_everything(target: Target, with_events: bool = False) -> Listing:
    """Goes on without a forbidden kind, unless that leaves nothing to judge, and without any optional kind."""

    async def ask(client: Client) -> Listing:
        objects: list[Object] = []
        forbidden, failed = [], []
        templates: dict[WorkloadRef, bytes] = {}
        readers = [_TemplateKeepingReader(client, kind, templates) for kind in KINDS]
        for reader in readers:
            kind = reader.kind
            try:
                objects += (await _patiently(reader.list)).objects
            except ApiError as error:
                if error.status == HTTPStatus.FORBIDDEN and kind not in (Node, Pod):
                    forbidden.append(kind.__name__)
                elif not kind.optional:
                    raise
                elif error.status != HTTPStatus.NOT_FOUND:  # A kind that is not served is known to have no objects.
                    failed.append(kind.__name__)
        undecodable = sum(len(reader.undecodable) for reader in readers)
        events = await _list_autoscaler_events(client) if with_events else []
        return Listing(
            objects, tuple(forbidden), undecodable, tuple(failed), events, templates, await version_if_told(client)
        )

    return ask_once(target, ask, silence_timeout=60)


async def _list_autoscaler_events(client: Client) -> list[AutoscalerEvent]:
    events = []
    with suppress(ApiError):  # No verdict depends on events.
        for reason in REASONS:
            body = await client.get(f"/api/v1/events?{urlencode({'fieldSelector': f'reason={reason}'})}")
            events += autoscaler_events(msgspec.json.decode(body, type=ListPage).items or ())
    return events


def missing_permissions(target: Target, election: LeaderElection, observe: bool) -> list[Permission]:
    """Leaves out those for an optional kind that the cluster does not serve."""

    async def ask(client: Client) -> list[Permission]:
        return [
            needed
            for needed in needed_permissions(election, observe)
            if not await _allowed(client, needed) and await _is_served(client, needed.optional_kind)
        ]

    return ask_once(target, ask, silence_timeout=10)


async def _is_served(client: Client, kind: type[Object] | None) -> bool:
    try:
        return kind is None or bool(await served_version(client, kind))
    except ApiError as error:
        return error.status != HTTPStatus.NOT_FOUND


async def _allowed(client: Client, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {"verb": permission.verb, "group": permission.group, "resource": resource, "subresource": subresource}
    attributes |= {"namespace": permission.namespace, "name": permission.name}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    request = Request("POST", path, {"spec": {"resourceAttributes": attributes}})
    review: dict[str, Any] = msgspec.json.decode(await _patiently(lambda: client.send(request)), type=dict)
    return bool(review["status"]["allowed"])


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Tries again if the server is busy or a page expired, but not if it is down: someone is waiting."""
    for failures in range(RETRIES):
        try:
            return await call()
        except ApiError as error:
            if error.status not in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.GONE):
                raise
            await back_off(failures, error.retry_after)
    return await call()


def ask_once(target: Target, question: Callable[[Client], Awaitable[T]], silence_timeout: float) -> T:
    async def connect_and_ask() -> T:
        credentials = Credentials(target)
        await credentials.load()
        with Client(credentials, silence_timeout) as client:
            try:
                return await question(client)
            except ApiError as error:
                raise BadInput(str(error)) from None
            except msgspec.DecodeError:
                raise BadInput(f"{credentials.server}, named in {target}, is not a Kubernetes API server") from None

    return asyncio.run(connect_and_ask())
