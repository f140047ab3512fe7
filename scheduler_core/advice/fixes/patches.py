"""The difference between two pod specs, as a patch."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.affinity import PREFERRED, PodAffinity, as_submitted
from scheduler_core.objects.pod_parts import PodSpec

Json = dict[str, Any]

_CONTAINER_LISTS = ("containers", "initContainers")
# Kubernetes merges these lists by one field, though two items may share it, as 53/TCP and 53/UDP do.
_MERGE_KEYS = {"ports": "containerPort", "topologySpreadConstraints": "topologyKey", "resourceClaims": "name"}
_REPLACE_THE_LIST = {"$patch": "replace"}


def document(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def spec_path(kind: str) -> tuple[str, ...]:
    """Where an object of this kind keeps its pod spec."""
    if kind == "Pod":
        return ("spec",)
    return ("spec", "jobTemplate", "spec", "template", "spec") if kind == "CronJob" else ("spec", "template", "spec")


def within(kind: str, spec_patch: Json) -> Json:
    """A patch of a pod spec, as a patch of the object that holds the spec."""
    for key in reversed(spec_path(kind)):
        spec_patch = {key: spec_patch}
    return spec_patch


def fields_of(patch: Json, path: str = "") -> Iterator[str]:
    """The fields that a patch sets, such as `spec.containers[main].resources.requests.cpu`."""
    for key, value in patch.items():
        if isinstance(value, dict):
            yield from fields_of(value, f"{path}{key}.")
        elif key in _CONTAINER_LISTS:
            for container in value:
                changed = {field: given for field, given in container.items() if field != "name"}
                yield from fields_of(changed, f"{path}{key}[{container['name']}].")
        else:
            yield path + key


def as_jsonpath_prints(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, separators=(",", ":"))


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


def published_patch(old: PodSpec, new: PodSpec) -> Json:
    """The `patch` of a fix's JSON: a strategic merge patch, which also works on a dump as a JSON merge patch.

    For that it lists every container. None has an image, so that the API server refuses the list as a JSON merge patch,
    which would erase `env` and `command`.
    """
    before = document(old)
    patch = merge_patch(before, document(new))
    for key in _CONTAINER_LISTS:
        for container in patch.get(key, ()):
            container.pop("image", None)
            if _has_namesakes(container.get("ports", []), "containerPort"):
                container["ports"].append(_REPLACE_THE_LIST)
    key = "topologySpreadConstraints"
    if patch.get(key) and _has_namesakes(before[key], "topologyKey"):
        patch[key].append(_REPLACE_THE_LIST)
    return patch


class SpecPatch:
    """A strategic merge patch that names only what changes, for a live spec that may differ from `old`.

    It uses no list indexes, since admission shifts them. `expected` maps JSONPaths within the spec to what they must
    print for the patch to be right. `live_items` is given the JSONPath of a list that only grows, and returns what
    stands for the items that it has.
    """

    def __init__(self, old: PodSpec, new: PodSpec, live_items: Callable[[str], object]) -> None:
        self._live_items = live_items
        self.expected: dict[str, str] = {}
        self.body = self._diff("", document(old), document(new))

    def _diff(self, path: str, old: Json, new: Json) -> Json:
        patch: Json = {}
        for key in old | new:
            before, after = old.get(key), new.get(key)
            if before == after:
                continue
            at = path + "." + key.replace(".", "\\.")
            if isinstance(before or after, dict):
                # Field by field even where the map is emptied, since the live one may hold more.
                patch[key] = self._diff(at, before or {}, after or {})
                if after is None and key.startswith("required"):
                    patch[key] = None  # A node selector with no terms is invalid.
            elif isinstance(before or after, list):
                patch[key] = self._diff_list(at, key, before or [], after or [])
            else:
                patch[key] = after
                if path == ".nodeSelector" and before is not None:
                    self.expected[at] = before
        return patch

    def _diff_list(self, path: str, key: str, old: list[Any], new: list[Any]) -> list[Any] | None:
        if key in _CONTAINER_LISTS:
            if len(old) > 1:  # One of them may be a sidecar that the template lacks.
                names = (after["name"] for before, after in zip(old, new, strict=True) if before != after)
                self.expected |= {f"{_item(path, 'name', name)}.name": name for name in names}
            return self._diff_items(path, "name", old, new)
        if merge_key := _MERGE_KEYS.get(key):
            self.expected[f"{path}[*].{merge_key}"] = " ".join(str(item.get(merge_key)) for item in old)
            if _has_namesakes(old, merge_key):
                return [*new, _REPLACE_THE_LIST]
            return self._diff_items(path, merge_key, old, new)
        if key in ("tolerations", PREFERRED) and new[: len(old)] == old:
            return [self._live_items(path), *new[len(old) :]]
        self.expected[path] = as_jsonpath_prints(old) if old else ""
        return new or None

    def _diff_items(self, path: str, merge_key: str, old: list[Json], new: list[Json]) -> list[Json]:
        return [
            {merge_key: after.get(merge_key)} | self._diff(_item(path, merge_key, after.get(merge_key)), before, after)
            for before, after in zip(old, new, strict=True)
            if before != after
        ]


def _item(path: str, field: str, value: object) -> str:
    return f"{path}[?(@.{field}=={json.dumps(value)})]"


def _has_namesakes(items: list[Json], merge_key: str) -> bool:
    return len({item.get(merge_key) for item in items}) < len(items)


def with_rules_as_submitted(spec: PodSpec) -> PodSpec:
    def restored(rules: PodAffinity | None) -> PodAffinity | None:
        return rules and PodAffinity(
            required=tuple(map(as_submitted, rules.required)),
            preferred=tuple(
                replace(one, pod_affinity_term=as_submitted(one.pod_affinity_term)) for one in rules.preferred
            ),
        )

    near, apart = restored(spec.affinity.pod_affinity), restored(spec.affinity.pod_anti_affinity)
    return replace(
        spec,
        affinity=replace(spec.affinity, pod_affinity=near, pod_anti_affinity=apart),
        topology_spread_constraints=tuple(map(as_submitted, spec.topology_spread_constraints)),
    )
