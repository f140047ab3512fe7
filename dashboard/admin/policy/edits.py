"""The smallest changes to a policy document that have a wanted effect. All else in it stays as it was written."""

from collections.abc import Sequence
from typing import Any

from scheduler_core.models.policy import Document
from scheduler_core.plugins.registry import plugin_named
from scheduler_core.policy.enablement import MULTI_POINT, Weights, enabled_by_point
from scheduler_core.policy.schema import Plugins
from scheduler_core.policy.strict import convert


def read(document: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        document = (document or {}).get(key)
    return document


def write(document: Document, keys: Sequence[str], value: Any) -> None:
    """None removes the key, and with it any mapping that it leaves empty."""
    key, *rest = keys
    if rest:
        inner = document.get(key) or {}
        write(inner, rest, value)
        value = inner or None
    if value is None:
        document.pop(key, None)
    else:
        document[key] = value


def arguments(profile: Document, plugin: str) -> Document:
    return next((entry.get("args") or {} for entry in profile.get("pluginConfig") or [] if entry["name"] == plugin), {})


def set_arguments(profile: Document, plugin: str, args: Document | None) -> None:
    _set_entry(profile, ["pluginConfig"], plugin, None if args is None else {"args": args})


def enabled(profile: Document) -> dict[str, Weights]:
    return enabled_by_point(convert(profile.get("plugins") or {}, Plugins, ""), "")


def switch(profile: Document, plugin: str, on: set[str], off: set[str]) -> None:
    """Turns a plugin on and off at extension points. It uses multiPoint where that has the same effect."""

    def running() -> set[str]:
        return {point for point, names in enabled(profile).items() if plugin in names}

    def set_at(point: str, wanted: bool) -> None:
        """Removes an entry that says the opposite, and adds one only if the plugin is then still not as wanted."""
        fitting, opposing = ("enabled", "disabled") if wanted else ("disabled", "enabled")
        _set_entry(profile, ["plugins", point, opposing], plugin, None)
        if (bool(running()) if point == MULTI_POINT else point in running()) != wanted:
            _set_entry(profile, ["plugins", point, fitting], plugin, {})

    points, before = plugin_named(plugin).points, running()
    after = (before - off) | on
    if not after:
        for point in points:
            _set_entry(profile, ["plugins", point, "enabled"], plugin, None)
        set_at(MULTI_POINT, False)
    elif not before and after == set(points):
        set_at(MULTI_POINT, True)
    for point in points:
        if (point in running()) != (point in after):
            set_at(point, point in after)


def set_weight(profile: Document, plugin: str, weight: int) -> None:
    if enabled(profile)["score"][plugin] != weight:
        named = any(entry["name"] == plugin for entry in read(profile, ["plugins", "score", "enabled"]) or [])
        _set_entry(profile, ["plugins", "score" if named else MULTI_POINT, "enabled"], plugin, {"weight": weight})


def _set_entry(profile: Document, keys: list[str], name: str, fields: Document | None) -> None:
    """In a list of named entries, updates or adds the one of that name, or with None removes it."""
    entries = read(profile, keys) or []
    found = next((entry for entry in entries if entry["name"] == name), None)
    if fields is None:
        if found:
            write(profile, keys, [entry for entry in entries if entry is not found] or None)
    elif found:
        found.update(fields)
    else:
        write(profile, keys, [*entries, {"name": name, **fields}])
