"""Leader election on a Lease, compatible with kube-scheduler's.

No two machines' clocks are compared. A holder stops writing `renew_seconds` after it *sent* its last good renewal, and
a standby takes over only once it has *seen* no change for the longer `lease_seconds`.
"""

import asyncio
import contextlib
import logging
import math
import time
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.policy.schema import LeaderElection
from scheduler_core.sources.kube.client import ApiError, Client, Request
from scheduler_core.sources.kube.timestamps import micro_timestamp

log = logging.getLogger(__name__)

LOOKS_PER_RETRY = 4  # A standby looks more often than a holder renews, so that a released Lease is taken at once.
DENIALS_AT_START = 8


class LeaseSpec(msgspec.Struct, rename="camel", omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class LeaseObject(msgspec.Struct):
    metadata: dict[str, Any]  # Sent back whole: its resourceVersion is what makes a write exclusive.
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


class Lease:
    def __init__(self, client: Client, election: LeaderElection, identity: str) -> None:
        self.problem = ""
        self._client, self._election, self._identity = client, election, identity
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{quote(election.resource_namespace)}/leases"
        self._path = f"{self._collection}/{quote(election.resource_name)}"
        self._seen: LeaseObject | None = None
        self._changed_at = 0.0
        self._held_until = 0.0
        self._unheld_seconds = election.lease_seconds - election.renew_seconds  # Between its loss and a takeover.
        self._denials = 0

    @property
    def holder(self) -> str:
        return self._seen.spec.holder_identity if self._seen else ""

    def held(self) -> bool:
        """Asked before every write, because a process that was paused wakes up with work in its queues."""
        return time.monotonic() < self._held_until

    def seconds_until_takeover(self) -> float:
        """No standby can take the Lease sooner than this, even if every renewal fails from now on."""
        return self._held_until + self._unheld_seconds - time.monotonic()

    async def acquire(self) -> None:
        named = ""
        while not await self.try_to_acquire():
            if self.holder not in ("", named, self._identity):
                named, lease = self.holder, f"{self._election.resource_namespace}/{self._election.resource_name}"
                log.info("%s holds the Lease %s, so %s stands by.", named, lease, self._identity)
            await asyncio.sleep(self._election.retry_seconds / LOOKS_PER_RETRY)

    async def try_to_acquire(self) -> bool:
        try:
            await self._read()
            if self._vacant():
                await self._write_own()
        except ApiError as error:
            self._note(error)
            await asyncio.sleep(error.retry_after)
        return self.held()

    async def keep(self) -> None:
        """Returns when the Lease is lost."""
        pause = self._election.retry_seconds
        while self.held() and self.holder == self._identity:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._held_until - time.monotonic()):
                    await asyncio.sleep(pause)
                    renewed = self.held() and await self._renew()
                    pause = self._election.retry_seconds / (1 if renewed else LOOKS_PER_RETRY)
        self._held_until = 0.0

    async def release(self) -> None:
        self._held_until = 0.0
        with contextlib.suppress(ApiError):
            await self._read()  # A renewal may have been cut short.
            if self._seen and self.holder == self._identity:
                await self._write(
                    LeaseSpec(lease_duration_seconds=1, lease_transitions=self._seen.spec.lease_transitions)
                )
                log.info("Released the Lease.")

    async def _renew(self) -> bool:
        try:
            try:
                await self._write_own()
            except ApiError as error:
                if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                    raise
                await self._read()
                return False
        except ApiError as error:
            self._note(error)
            await asyncio.sleep(error.retry_after)
            return False
        return True

    def _vacant(self) -> bool:
        if self._seen is None:
            # A Lease that was deleted may have a holder that does not know yet.
            return not self._changed_at or time.monotonic() - self._changed_at > self._election.lease_seconds
        expired = time.monotonic() - self._changed_at > self._seen.spec.lease_duration_seconds
        return expired or self.holder in ("", self._identity)

    async def _read(self) -> None:
        try:
            self._observe(await self._client.get(self._path))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            self._seen = None

    async def _write_own(self) -> None:
        sent_at, now = time.monotonic(), micro_timestamp(time.time())
        last = self._seen.spec if self._seen else LeaseSpec(self._identity, acquire_time=now)
        renewing = last.holder_identity == self._identity
        duration = math.ceil(self._election.lease_seconds)
        acquired = last.acquire_time if renewing else now
        await self._write(LeaseSpec(self._identity, duration, acquired, now, last.lease_transitions + (not renewing)))
        self._held_until = sent_at + self._election.renew_seconds

    async def _write(self, record: LeaseSpec) -> None:
        if self._seen:
            request = Request("PUT", self._path, LeaseObject(self._seen.metadata, record))
        else:
            request = Request("POST", self._collection, LeaseObject({"name": self._election.resource_name}, record))
        self._observe(await self._client.send(request))

    def _observe(self, body: bytes) -> None:
        try:
            stored = msgspec.json.decode(body, type=LeaseObject)
        except msgspec.DecodeError:
            raise ApiError(0, f"{self._client.credentials.server} did not answer with a Lease") from None
        if self._seen is None or stored.spec != self._seen.spec:
            self._changed_at = time.monotonic()
        self._seen, self.problem = stored, ""

    def _note(self, error: ApiError) -> None:
        if error.status == HTTPStatus.CONFLICT:  # Another candidate was quicker.
            return
        election = self._election
        self.problem = f"Lease {election.resource_namespace}/{election.resource_name}: {error}"
        hopeless = error.denied or not error.transient
        self._denials = self._denials + 1 if hopeless else 0
        if self._denials >= DENIALS_AT_START and not self._changed_at:
            raise BadInput(f"{self.problem}. `berth doctor` lists what Berth needs.")
