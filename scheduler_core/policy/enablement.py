"""Which plugins run at each extension point, and in what order, by kube-scheduler's rules of merging."""

from collections.abc import Iterable

from scheduler_core.plugins.registry import (
    ON_BY_DEFAULT,
    PLUGINS,
    WITHOUT_EFFECT,
    installed_names,
    is_known,
    plugin_named,
)
from scheduler_core.policy.errors import PolicyError
from scheduler_core.policy.schema import Plugins, PluginSet
from scheduler_core.spelling import with_suggestion

MULTI_POINT, ALL = "multiPoint", "*"

Weights = dict[str, int]


def enabled_by_point(plugins: Plugins, path: str, shared: Iterable[str] = ()) -> dict[str, Weights]:
    """`shared` names plugins that another profile has enabled for all."""
    sets = plugins.by_point()
    for point, plugin_set in sets.items():
        _check(plugin_set, point, f"{path}.{point}")
    multi_point = sets.pop(MULTI_POINT)
    everywhere = _without_disabled(ON_BY_DEFAULT, multi_point) | _weights(multi_point)
    everywhere |= {name: 1 for name in shared if name not in everywhere}
    enabled = {}
    for point, plugin_set in sets.items():
        able = {name: weight or 1 for name, weight in everywhere.items() if point in plugin_named(name).points}
        inherited, named = _without_disabled(able, plugin_set), _weights(plugin_set)
        # First come plugins enabled both here and in multiPoint, then the rest of multiPoint, then those only here.
        order = [*(name for name in named if name in inherited), *inherited, *named]
        enabled[point] = {name: (inherited | named)[name] for name in order}
    for point, plugin in (("queueSort", "PrioritySort"), ("bind", "DefaultBinder")):
        if not enabled[point]:
            raise PolicyError(path, f"no {point} plugin is left; enable {plugin}")
    return enabled


def check_known(name: str, path: str) -> None:
    if not is_known(name):
        raise PolicyError(path, with_suggestion(f"unknown plugin {name!r}", name, [*PLUGINS, *installed_names()]))


def unknown_disabled(plugins: Plugins) -> list[str]:
    """kube-scheduler ignores these names, so files go on disabling plugins that were removed long ago."""
    names = (entry.name for plugin_set in plugins.by_point().values() for entry in plugin_set.disabled)
    return [name for name in dict.fromkeys(names) if name not in (ALL, *WITHOUT_EFFECT) and not is_known(name)]


def enabled_without_effect(plugins: Plugins) -> list[str]:
    names = (entry.name for plugin_set in plugins.by_point().values() for entry in plugin_set.enabled)
    return [name for name in dict.fromkeys(names) if name in WITHOUT_EFFECT]


def _weights(plugin_set: PluginSet) -> Weights:
    return {entry.name: entry.weight or 1 for entry in plugin_set.enabled if entry.name not in WITHOUT_EFFECT}


def _without_disabled(weights: Weights, plugin_set: PluginSet) -> Weights:
    disabled = {entry.name for entry in plugin_set.disabled}
    return {name: weight for name, weight in weights.items() if disabled.isdisjoint((name, ALL))}


def _check(plugin_set: PluginSet, point: str, path: str) -> None:
    for index, entry in enumerate(plugin_set.enabled):
        if entry.name in WITHOUT_EFFECT:
            continue
        where = f"{path}.enabled[{index}].name"
        check_known(entry.name, where)
        if point not in (MULTI_POINT, *plugin_named(entry.name).points):
            raise PolicyError(where, f"{entry.name} is not a {point} plugin")
        if any(earlier.name == entry.name for earlier in plugin_set.enabled[:index]):
            raise PolicyError(where, f"{entry.name} is enabled twice")
