"""Finds the plugins of installed packages, and imports each when it is first needed."""

import re
from collections import defaultdict
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points

import msgspec

from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.hooks import Plugin
from scheduler_core.plugins.installed.adapters import FilterAdapter, ScoreAdapter
from scheduler_core.plugins.installed.guard import BadResult, Guard, PluginFault
from scheduler_core.plugins.installed.interface import FilterPlugin, PackagePlugin, ScorePlugin

GROUP = "berth.plugins"
IMPORT_SECONDS = 30

_ADAPTERS = {FilterPlugin: FilterAdapter, ScorePlugin: ScoreAdapter}


@cache
def listed() -> dict[str, list[EntryPoint]]:
    """By the name that policies use. It imports no plugin."""
    found = defaultdict(list)
    for entry in entry_points(group=GROUP):
        found[entry.name].append(entry)
    return dict(sorted(found.items()))


def package_of(name: str) -> str:
    return " and ".join(sorted(f"{each.dist.name} {each.dist.version}" for each in listed()[name] if each.dist))


@cache
def load(name: str) -> type[Plugin]:
    """It never raises, so that a policy which names a broken plugin still serves its other profiles."""
    guard = Guard(name)
    try:
        source = guard.load(partial(_imported, name), IMPORT_SECONDS)
    except PluginFault as fault:
        described = {"load_fault": str(fault), "__doc__": f"It could not be loaded: {fault}."}
        return type(name, tuple(_ADAPTERS.values()), described | {"package": package_of(name)})
    bases = tuple(adapter for base, adapter in _ADAPTERS.items() if issubclass(source, base))
    members = {"source": source, "guard": guard, "Args": source.Args, "__doc__": source.__doc__}
    return type(name, bases, members | {"package": package_of(name)})


def _imported(name: str) -> type[PackagePlugin]:
    entry, *others = listed()[name]
    if others:
        raise BadResult(f"one plugin from each of {package_of(name)}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
        raise BadResult("a plugin whose name has more than letters and digits")
    source: type[PackagePlugin] = entry.load()
    if not (isinstance(source, type) and issubclass(source, tuple(_ADAPTERS))):
        raise BadResult(f"{entry.value}, which is no subclass of FilterPlugin or ScorePlugin")
    if not (isinstance(source.Args, type) and issubclass(source.Args, Settings)):
        raise BadResult(f"{entry.value}, whose Args is no subclass of Settings")
    msgspec.inspect.type_info(source.Args)  # It raises for an annotation that policies and the admin could not use.
    return source
