"""Where objects live in the API."""

from urllib.parse import quote

from scheduler_core.objects.base import Object


def _root(kind: type[Object]) -> str:
    return "/api/v1" if kind.api_version == "v1" else f"/apis/{kind.api_version}"


def collection_path(kind: type[Object]) -> str:
    """Across all namespaces."""
    return f"{_root(kind)}/{kind.plural}"


def object_path(obj: Object) -> str:
    scope = f"/namespaces/{obj.namespace}" if obj.namespaced else ""
    return f"{_root(type(obj))}{scope}/{obj.plural}/{quote(obj.name, safe='')}"
