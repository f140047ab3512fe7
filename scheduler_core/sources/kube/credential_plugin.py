"""Runs the `exec` command of a kubeconfig's user, under the protocol client.authentication.k8s.io."""

import asyncio
import contextlib
import math
import os
import time
from datetime import datetime
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple

import msgspec

from scheduler_core.sources.kube.kubeconfig import ClusterEntry, ExecConfig

UNATTENDED_SECONDS = 120  # At a terminal there is no limit: someone may be logging in, and can press Ctrl-C.
RENEW_AFTER_SHARE = 0.8  # Of a credential's life.
SHORTEST_USE_SECONDS = 5  # Some plugins repeat a cached credential until the moment that it expires.
CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: ExecStatus


class PluginResult(NamedTuple):
    status: ExecStatus
    made_at: float  # Both on the wall clock, which goes on while a laptop sleeps.
    renew_at: float


# A plugin may be slow or ask for a login, so all the clients of a process share its last result.
_results: dict[tuple[ExecConfig, Path, str], PluginResult] = {}


async def plugin_credential(config: ExecConfig, cluster: ClusterEntry, folder: Path, max_age: float) -> PluginResult:
    """Runs the plugin unless its last result is still good, and younger than `max_age`. Raises ValueError."""
    key = config, folder, cluster.server
    last = _results.get(key)
    if last and time.time() < min(last.renew_at, last.made_at + max_age):
        return last
    try:
        status = _decode(await _run(config, cluster, folder), config)
    except ValueError as error:
        raise ValueError(f"its credential plugin {config.command} {error}") from None
    now = time.time()
    life = status.expiration_timestamp.timestamp() - now if status.expiration_timestamp else math.inf
    _results[key] = PluginResult(status, now, now + max(RENEW_AFTER_SHARE * life, SHORTEST_USE_SECONDS))
    return _results[key]


async def _run(config: ExecConfig, cluster: ClusterEntry, folder: Path) -> bytes:
    interactive = config.interactive_mode != "Never" and os.isatty(0)
    if config.interactive_mode == "Always" and not interactive:
        raise ValueError("has interactiveMode: Always, but standard input is not a terminal")
    spec: dict[str, Any] = {"interactive": interactive}
    if config.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = msgspec.json.encode({"kind": "ExecCredential", "apiVersion": config.api_version, "spec": spec})
    env = os.environ | {each.name: each.value for each in config.env} | {"KUBERNETES_EXEC_INFO": request.decode()}
    command = str(folder / config.command) if os.sep in config.command else config.command
    try:
        # Its standard error is ours, because that is where it shows a device code or asks for a password.
        process = await asyncio.create_subprocess_exec(
            command, *config.args, env=env, stdin=0 if interactive else DEVNULL, stdout=PIPE, stderr=2
        )
    except FileNotFoundError:
        raise ValueError(f"is not installed. {config.install_hint}") from None
    except OSError as error:
        raise ValueError(f"cannot be run: {error.strerror}") from None
    try:
        async with asyncio.timeout(None if interactive or os.isatty(2) else UNATTENDED_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise ValueError(f"gave no answer in {UNATTENDED_SECONDS} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        raise ValueError(f"failed with exit status {process.returncode}")
    return output


def _cluster_info(cluster: ClusterEntry) -> dict[str, Any]:
    info: dict[str, Any] = msgspec.to_builtins(
        msgspec.structs.replace(cluster, certificate_authority="", extensions=())
    )
    extensions = {each.get("name"): each.get("extension") for each in cluster.extensions}
    return {name: value for name, value in info.items() if value} | {"config": extensions.get(CLUSTER_EXTENSION)}


def _decode(output: bytes, config: ExecConfig) -> ExecStatus:
    try:
        credential = msgspec.json.decode(output, type=ExecCredential)
    except msgspec.DecodeError as error:
        raise ValueError(f"printed no ExecCredential: {error}") from None
    if credential.api_version != config.api_version:
        raise ValueError(f"answered in {credential.api_version}, but the kubeconfig asks for {config.api_version}")
    if not (credential.status.token or credential.status.client_certificate_data):
        raise ValueError("printed neither a token nor a client certificate")
    return credential.status
