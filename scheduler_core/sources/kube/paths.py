"""Where objects live in the API."""

from urllib.parse import quote

from scheduler_core.objects.base import Object, VersionedObject


def version_path(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def collection_path(kind: type[Object], api_version: str) -> str:
    """Across all namespaces."""
    return f"{version_path(api_version)}/{kind.plural}"


def object_path(obj: Object) -> str:
    scope = f"/namespaces/{obj.namespace}" if obj.namespaced else ""
    api_version = (obj.served_as if isinstance(obj, VersionedObject) else "") or obj.api_version
    return f"{version_path(api_version)}{scope}/{obj.plural}/{quote(obj.name, safe='')}"
