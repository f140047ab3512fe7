"""One scheduler name's plugins, built from its configuration."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from scheduler_core.framework.arguments import ArgumentError, Settings
from scheduler_core.framework.hooks import (
    Filter,
    Grouping,
    Plugin,
    PostFilter,
    PreBind,
    PreEnqueue,
    QueueSort,
    Reserve,
    Score,
    VictimReview,
)
from scheduler_core.framework.preemption import CandidateReview
from scheduler_core.objects.pod_parts import DEFAULT_SCHEDULER
from scheduler_core.objects.shape import Shape
from scheduler_core.plugins.devices.dynamic_resources import DynamicResources
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.plugins.registry import PLUGINS, STOCK, plugin_named
from scheduler_core.plugins.stages import StatusRateLimit
from scheduler_core.plugins.unsupported_fields import UnsupportedFields
from scheduler_core.policy.enablement import Weights, check_known, enabled_by_point, unknown_disabled
from scheduler_core.policy.errors import PolicyError
from scheduler_core.policy.schema import ProfileConfig
from scheduler_core.policy.strict import convert

T = TypeVar("T", bound=Plugin)


class CycleHooks(NamedTuple):
    """Of a profile's plugins, those that concern one shape of pod."""

    preparing: list[Plugin]
    pre_filters: list[Filter]
    filters: list[Filter]
    reserves: list[Reserve]
    pre_binds: list[PreBind]


@dataclasses.dataclass(frozen=True, eq=False)
class Profile:
    name: str
    plugins: dict[str, Plugin]  # Those enabled at any point.
    enabled: dict[str, Weights]  # By extension point.
    pre_enqueues: list[PreEnqueue]
    queue_sort: QueueSort
    preparing: list[Plugin]
    pre_filters: list[Filter]
    filters: list[Filter]
    post_filters: list[PostFilter]
    scorers: list[tuple[Score, int]]
    reserves: list[Reserve]
    pre_binds: list[PreBind]
    grouping: Grouping | None
    victim_reviews: list[VictimReview]
    status_limit: StatusRateLimit.Args
    candidate_review: CandidateReview | None = None  # Only in an attempt in which an extender is to be asked.
    nominees_as_bound: bool = False  # Whether a nominated pod counts for its whole zone, and not only for its node.

    @cached_property
    def with_nominees_as_bound(self) -> "Profile":
        return dataclasses.replace(self, nominees_as_bound=True)

    @cached_property
    def hooks_for(self) -> Callable[[Shape], CycleHooks]:
        selective = [plugin for plugin in self.plugins.values() if type(plugin).concerns is not Plugin.concerns]
        every = CycleHooks(self.preparing, self.pre_filters, self.filters, self.reserves, self.pre_binds)
        without = cache(partial(_without, every))  # Each pod of a DaemonSet is a new shape with the same hooks.
        return lru_cache(256)(lambda shape: without(*[plugin for plugin in selective if not plugin.concerns(shape)]))

    def at(self, point: str, kind: type[T]) -> T | None:
        """The plugin, if it is enabled at that extension point."""
        plugin = self.plugins.get(kind.name)
        return plugin if isinstance(plugin, kind) and kind.name in self.enabled[point] else None


def _without(hooks: CycleHooks, *skipped: Plugin) -> CycleHooks:
    return CycleHooks._make([plugin for plugin in plugins if plugin not in skipped] for plugins in hooks)


def is_stock(plugin: Plugin) -> bool:
    """Whether kube-scheduler has the plugin too."""
    return plugin.name in STOCK


def shared_arguments(configs: Sequence[ProfileConfig]) -> dict[str, Any]:
    """By name, the arguments of the shared plugins that any profile enables."""
    given: dict[str, Any] = {}
    enabled: set[str] = set()
    for index, config in enumerate(configs):
        enabled.update(*enabled_by_point(config.plugins, f"profiles[{index}].plugins").values())
        for position, entry in enumerate(config.plugin_config):
            if entry.name in PLUGINS and PLUGINS[entry.name].is_shared and entry.args:
                path = f"profiles[{index}].pluginConfig[{position}].args"
                if given.setdefault(entry.name, args := _converted(entry.name, entry.args, path)) != args:
                    raise PolicyError(
                        path, f"all profiles share {entry.name}; give its arguments once, or the same in each"
                    )
    shared = (name for name in sorted(enabled) if plugin_named(name).is_shared)
    return {name: given.get(name) or _default_arguments(name, "profiles") for name in shared}


def build_profile(
    config: ProfileConfig, path: str, shared: Mapping[str, Any] = {}, left_to_extenders: tuple[str, ...] = ()
) -> Profile:
    enabled = enabled_by_point(config.plugins, f"{path}.plugins", shared)
    # A constraint is never ignored. What Berth cannot judge comes first, since other verdicts may rest on it.
    enabled["preFilter"] = {UnsupportedFields.name: 1} | enabled["preFilter"]
    for point in ("preEnqueue", "preFilter", "filter", "postFilter", "reserve", "preBind"):
        enabled[point].setdefault(DynamicResources.name, 1)
    args = _arguments(config, f"{path}.pluginConfig") | dict(shared)
    if left_to_extenders:  # As in kube-scheduler, they take the place of the profile's own list.
        fit = args.get(NodeResourcesFit.name) or NodeResourcesFit.Args()
        args[NodeResourcesFit.name] = replace(fit, ignored_resources=left_to_extenders)
    plugins = {}
    for name in dict.fromkeys(name for names in enabled.values() for name in names):
        given = args[name] if name in args else _default_arguments(name, f"{path}.pluginConfig")
        plugins[name] = plugin_named(name)(given)

    def at(point: str, hook: type[T]) -> list[T]:
        return [plugin for name in enabled[point] if isinstance(plugin := plugins[name], hook)]

    grouping = next(iter(at("filter", Grouping)), None)
    plugins[UnsupportedFields.name] = UnsupportedFields(Settings(), places_gangs=grouping is not None)
    for plugin in plugins.values():
        plugin.join(plugins)
    limits = [plugin.args for plugin in at("postFilter", StatusRateLimit)]
    return Profile(
        name=config.scheduler_name or DEFAULT_SCHEDULER,
        plugins=plugins,
        enabled=enabled,
        pre_enqueues=at("preEnqueue", PreEnqueue),
        queue_sort=at("queueSort", QueueSort)[-1],
        preparing=[plugin for plugin in plugins.values() if type(plugin).prepare is not Plugin.prepare],
        pre_filters=[plugin for plugin in at("preFilter", Filter) if type(plugin).pre_filter is not Filter.pre_filter],
        filters=at("filter", Filter),
        post_filters=sorted(at("postFilter", PostFilter), key=lambda plugin: not plugin.goes_first),
        scorers=[(plugin, enabled["score"][plugin.name]) for plugin in at("score", Score)],
        reserves=at("reserve", Reserve),
        pre_binds=at("preBind", PreBind),
        grouping=grouping,
        victim_reviews=[plugin for plugin in plugins.values() if isinstance(plugin, VictimReview)],
        status_limit=limits[0] if limits else StatusRateLimit.Args(enable=False),
    )


def _arguments(config: ProfileConfig, path: str) -> dict[str, Any]:
    parsed = {}
    removed = set(unknown_disabled(config.plugins))
    for index, entry in enumerate(config.plugin_config):
        if entry.name in removed:
            continue  # The policy has a warning for it.
        check_known(entry.name, f"{path}[{index}].name")
        if entry.name in parsed:
            raise PolicyError(f"{path}[{index}].name", f"{entry.name} is configured twice")
        parsed[entry.name] = _converted(entry.name, entry.args, f"{path}[{index}].args")
    return parsed


def _converted(name: str, written: dict[str, Any], path: str) -> Any:
    # kube-scheduler's --write-config-to gives each plugin's arguments a kind of their own.
    fields = {key: value for key, value in written.items() if key not in ("apiVersion", "kind")}
    plugin = plugin_named(name)
    try:
        args = convert({} if plugin.load_fault else fields, plugin.Args, path)
        args.check()
    except ArgumentError as error:
        raise PolicyError(f"{path}.{error.path}", error.problem) from None
    except Exception as error:
        if isinstance(error, PolicyError) or not plugin.package:
            raise
        raise PolicyError(path, f"{name} failed to read its arguments: {error!r}") from None
    return args


def _default_arguments(name: str, path: str) -> Any:
    try:
        return _converted(name, {}, "")
    except PolicyError as error:
        lacking = f"the argument {error.path}" if error.path else f"arguments: {error.problem}"
        raise PolicyError(path, f"{name} is enabled, and needs {lacking}") from None
