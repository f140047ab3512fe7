"""Asks whether the cluster serves an optional kind, and in which version.

A list cannot tell: to a role that does not name the kind, the API server answers 403 whether the kind exists or not.
"""

from http import HTTPStatus

import msgspec

from scheduler_core.cluster.store import NOT_SERVED
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod_parts import Named
from scheduler_core.sources.kube.client import ApiError, Client
from scheduler_core.sources.kube.paths import version_path


class ApiResources(msgspec.Struct):
    resources: list[Named] | None = None


async def served_version(client: Client, kind: type[Object]) -> str:
    """The newest `apiVersion` that both the cluster and Berth know. Raises a 404 if there is none."""
    if not kind.optional:
        return kind.api_version
    group = kind.group_kind().group
    for api_version in (kind.api_version, *(f"{group}/{version}" for version in kind.older_versions)):
        if await _serves(client, api_version, kind.plural):
            return api_version
    raise ApiError(HTTPStatus.NOT_FOUND, f"The cluster does not serve {kind.group_kind()}")


async def _serves(client: Client, api_version: str, plural: str) -> bool:
    try:
        served = msgspec.json.decode(await client.get(version_path(api_version)), type=ApiResources)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return False
        raise
    except msgspec.DecodeError:
        raise ApiError(0, f"{client.credentials.server} did not answer with its resources") from None
    return any(resource.name == plural for resource in served.resources or ())


def why_unavailable(error: ApiError) -> str:
    """Why a kind could not be listed, as a clause for `Cache.set_unavailable`."""
    if error.status == HTTPStatus.NOT_FOUND:
        return NOT_SERVED
    return "Berth may not list it" if error.status == HTTPStatus.FORBIDDEN else "the API server fails to list it"
