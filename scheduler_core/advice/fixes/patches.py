"""A change as a patch: a JSON merge patch for programs, and a strategic one for kubectl."""

from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.quantity import is_extended
from scheduler_core.simulation.admission.defaults import with_default_tolerations

Json = dict[str, Any]

_CONTAINER_LISTS = ("containers", "initContainers")


def document(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def merge_patch(old: Json, new: Json) -> Json:
    """RFC 7386: null removes a field, and a list is replaced whole."""
    patch: Json = dict.fromkeys(key for key in old if key not in new)
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if inner := merge_patch(old[key], value):
                patch[key] = inner
        elif value != old.get(key):
            patch[key] = value
    return patch


def spec_patch(old: PodSpec, new: PodSpec) -> Json:
    return merge_patch(_spec_document(old), _spec_document(new))


def strategic_patch(old: PodSpec, new: PodSpec, for_template: bool) -> Json:
    """Names only what changes in a container, since Berth does not know the rest of it."""
    if for_template:
        injected = with_default_tolerations(())
        old, new = (replace(s, tolerations=tuple(t for t in s.tolerations if t not in injected)) for s in (old, new))
    before = _spec_document(old)
    patch = merge_patch(before, _spec_document(new))
    for key in _CONTAINER_LISTS:
        if key in patch:
            patch[key] = [_container_patch(a, b) for a, b in zip(before[key], patch[key], strict=True) if a != b]
    if rules := patch.get("topologySpreadConstraints"):
        rules.append({"$patch": "replace"})  # Else they are merged by topologyKey, which two may share.
    _unfold_label_keys(patch)
    return patch


def _spec_document(spec: PodSpec) -> Json:
    fields: Json = document(spec)
    for container in (container for key in _CONTAINER_LISTS for container in fields.get(key, ())):
        resources = container.get("resources", {})
        # The API server insists that these have a limit equal to the request.
        if limits := {k: v for k, v in resources.get("requests", {}).items() if is_extended(k) or "hugepages-" in k}:
            resources["limits"] = limits
    return fields


def _container_patch(old: Json, new: Json) -> Json:
    patch = {"name": new.get("name", "")} | merge_patch(old, new)
    if "ports" in patch:
        patch["ports"] = [port for port in new["ports"] if port not in old["ports"]]
    return patch


def _unfold_label_keys(value: Any) -> None:
    """The API server folded these into the pod's selectors. It will do so again, and refuses a key given twice."""
    if isinstance(value, dict):
        keys = [*value.get("matchLabelKeys", ()), *value.get("mismatchLabelKeys", ())] if "topologyKey" in value else []
        if keys and (selector := value.get("labelSelector")):
            selector["matchExpressions"] = [
                one for one in selector.get("matchExpressions", ()) if one["key"] not in keys
            ]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _unfold_label_keys(item)
