"""A policy at a glance, with the defaults that its document leaves unsaid."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler_core.framework.hooks import Filter, Score
from scheduler_core.plugins.registry import STOCK
from scheduler_core.policy.extenders import Written
from scheduler_core.policy.loading import Policy
from scheduler_core.policy.profile import Profile


class ProfileSummary(NamedTuple):
    name: str
    rows: list[tuple[str, list[str]]]


def summarise(policy: Policy | None) -> list[ProfileSummary]:
    return [ProfileSummary(name, _rows(profile)) for name, profile in policy.profiles.items()] if policy else []


def summarise_extenders(stored: Written) -> list[tuple[str, list[str]]]:
    """Each one's URL, and its other settings."""
    return [(each["urlPrefix"], list(_extender_settings(each))) for each in stored]


def _extender_settings(extender: dict[str, Any]) -> Iterator[str]:
    for key, value in extender.items():
        if key == "managedResources":
            yield from (f"manages {resource['name']}" for resource in value or ())
        elif value and key not in ("urlPrefix", "tlsConfig"):
            yield f"{key}: {_text(value)}"


def _rows(profile: Profile) -> list[tuple[str, list[str]]]:
    scorers = sorted(profile.scorers, key=lambda scorer: -scorer[1])
    rows = {
        "Filters": [plugin.name for plugin in profile.filters],
        "Scores": [f"{plugin.name} ×{weight}" for plugin, weight in scorers],
        "Stages": [name for name, plugin in profile.plugins.items() if not isinstance(plugin, Filter | Score)],
    }
    for name, plugin in profile.plugins.items():
        if name not in STOCK:
            args = msgspec.to_builtins(plugin.args).items()
            rows[name] = [f"{key}: {_text(value)}" for key, value in args if value not in ((), [], None)]
    return [(heading, items) for heading, items in rows.items() if items]


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):  # Such as a queue, whose other settings are in the form.
        return str(value.get("name") or " ".join(f"{key}={_text(each)}" for key, each in value.items()))
    return str(value).lower() if isinstance(value, bool) else str(value)
