"""Asks the API server for its version, and asks again, since a control plane is upgraded under a running scheduler."""

import asyncio
import logging
from contextlib import suppress

import msgspec

from scheduler_core.engine.ports import Cache
from scheduler_core.objects.releases import ServerVersion, nearest_release, unknown_release_warning
from scheduler_core.sources.kube.client import ApiError, Client

log = logging.getLogger(__name__)

POLL_SECONDS = 30
ANSWER_SECONDS = 5


class _VersionInfo(msgspec.Struct, rename="camel"):
    git_version: str


async def read_version(client: Client) -> str:
    return msgspec.json.decode(await client.get("/version"), type=_VersionInfo).git_version


async def version_if_told(client: Client) -> str:
    """Empty if the server, or a proxy before it, does not tell. Berth then goes by the kubelets' versions."""
    with suppress(ApiError, msgspec.DecodeError, TimeoutError):
        return await asyncio.wait_for(read_version(client), ANSWER_SECONDS)
    return ""


class VersionPoller:
    def __init__(self) -> None:
        self.version = ""
        self.has_asked = asyncio.Event()

    async def run(self, client: Client, cache: Cache) -> None:
        while True:
            if (version := await version_if_told(client)) and version != self.version:
                self.version = version
                cache.apply(ServerVersion.of(version))
                if warning := unknown_release_warning(version):
                    log.warning("%s", warning)
                else:
                    log.info("Deciding as kube-scheduler %s does", nearest_release(version))
            self.has_asked.set()
            await asyncio.sleep(POLL_SECONDS if self.version else ANSWER_SECONDS)
