"""One scheduler name's plugins, built from its configuration."""

from dataclasses import dataclass
from typing import Any, TypeVar

from scheduler_core.objects.pod_parts import DEFAULT_SCHEDULER
from scheduler_core.plugins.base import Filter, Plugin, Scorer
from scheduler_core.plugins.dynamic_resources import DynamicResources
from scheduler_core.plugins.registry import PLUGINS
from scheduler_core.plugins.unsupported_fields import UnsupportedFields
from scheduler_core.policy.enablement import Weights, check_known, enabled_by_point, unknown_disabled
from scheduler_core.policy.errors import PolicyError
from scheduler_core.policy.schema import ProfileConfig
from scheduler_core.policy.strict import convert

T = TypeVar("T", bound=Plugin)


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    plugins: dict[str, Plugin]  # Those enabled at any point.
    enabled: dict[str, Weights]  # By extension point.
    pre_filters: list[Filter]
    filters: list[Filter]
    scorers: list[tuple[Scorer, int]]

    def at(self, point: str, kind: type[T]) -> T | None:
        """The plugin, if it is enabled at that extension point."""
        plugin = self.plugins.get(kind.name)
        return plugin if isinstance(plugin, kind) and kind.name in self.enabled[point] else None


def build_profile(config: ProfileConfig, path: str) -> Profile:
    enabled = enabled_by_point(config.plugins, f"{path}.plugins")
    # A constraint is never ignored. What Berth cannot judge comes first, since other verdicts may rest on it.
    enabled["preFilter"] = {UnsupportedFields.name: 1} | enabled["preFilter"] | {DynamicResources.name: 1}
    args = _arguments(config, f"{path}.pluginConfig")
    plugins = {}
    for name in dict.fromkeys(name for names in enabled.values() for name in names):
        plugins[name] = PLUGINS[name](args[name] if name in args else _default_arguments(name, f"{path}.pluginConfig"))

    def filters_at(point: str) -> list[Filter]:
        return [plugin for name in enabled[point] if isinstance(plugin := plugins[name], Filter)]

    return Profile(
        name=config.scheduler_name or DEFAULT_SCHEDULER,
        plugins=plugins,
        enabled=enabled,
        pre_filters=[plugin for plugin in filters_at("preFilter") if type(plugin).pre_filter is not Filter.pre_filter],
        filters=filters_at("filter"),
        scorers=[(p, weight) for name, weight in enabled["score"].items() if isinstance(p := plugins[name], Scorer)],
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
        # kube-scheduler's --write-config-to gives each plugin's arguments a kind of their own.
        fields = {key: value for key, value in entry.args.items() if key not in ("apiVersion", "kind")}
        parsed[entry.name] = convert(fields, PLUGINS[entry.name].Args, f"{path}[{index}].args")
    return parsed


def _default_arguments(name: str, path: str) -> Any:
    try:
        return convert({}, PLUGINS[name].Args, "")
    except PolicyError as error:
        raise PolicyError(path, f"{name} is enabled, and needs the argument {error.path}") from None
