"""A CEL selector, which judges each distinct device once.

Devices are distinct only in what the selector reads, so ten thousand GPUs with a UUID each cost one evaluation for
each model if the selector asks for the model.
"""

import re
from collections import Counter
from collections.abc import Hashable
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.slices import SLICE
from scheduler_core.objects.devices import Device, DeviceAttribute, DeviceSelector

if TYPE_CHECKING:
    from scheduler_core.plugins.devices.cel_library import CelRuntime

T = TypeVar("T")

LONGEST_EXPRESSION = 10 * 1024  # The API server's limit.
MOST_GROWTH = 4096
MOST_KEPT_RESULTS = 100_000

_STRING = "|".join(
    (
        r"//[^\n]*",
        r'''\b[bB]?[rR](?:"""[\s\S]*?"""|"[^"]*")''',
        r"""\b[bB]?[rR](?:'''[\s\S]*?'''|'[^']*')""",
        r'''"""(?:\\.|[^\\])*?"""|"(?:\\.|[^"\\])*"''',
        r"""'''(?:\\.|[^\\])*?'''|'(?:\\.|[^'\\])*'""",
    )
)
_KEY = r"""\[\s*\??\s*["']([\w./-]*)["']\s*\]"""
_FIELD = r"\.\??(\w+)\b(?!\s*\()"
_MAPS = r"\.(?:attributes|capacity)\b"
_READS = re.compile(rf"{_STRING}|\b(device)\b(?:(\.driver\b)|({_MAPS}){_KEY}(?:{_KEY}|{_FIELD}))?")
_DOMAINS = re.compile(rf"{_KEY}|{_MAPS}{_FIELD}")
# A domain that a device lacks reads as an empty map, and yet is not among the device's domains. So `device` has every
# domain that the expression names, and what asks for the domains themselves is given `device_`.
_RENAMED = re.compile(
    rf"{_STRING}|((?:\bin\s+|\bsize\(\s*)device(?={_MAPS}(?!\s*[\[.]))|\bdevice(?={_MAPS}\.\w+\s*\()"
    r"|\.\s*(?:indexOf|lastIndexOf|replace|join|range)(?=\s*\())"
)
_BINDINGS = re.compile(r"\.\s*(bind|all|exists|exists_one|filter|map|sortBy|optMap|optFlatMap)\s*\(\s*(\w+)\s*,")


def qualified(entries: dict[str, T], driver: str, domain: str, name: str) -> T | None:
    """An attribute or a capacity. The names in the driver's own domain may leave that domain out."""
    found = entries.get(f"{domain}/{name}")
    return entries.get(name) if found is None and domain == driver else found


class CelSelector:
    def __init__(self, expression: str, runtime: "CelRuntime") -> None:
        self.expression = expression
        self.work = 0  # Of all evaluations so far.
        self._runtime = runtime
        self._results: dict[Hashable, bool | str] = {}
        self._reads: list[tuple[bool, str, str]] | None = None  # Whether each is a capacity, its domain and its name.
        self._domains: list[str] = []
        self._cost = 0
        self._program = self._compile()

    def _compile(self) -> Any:
        expression = self.expression
        if len(expression) > LONGEST_EXPRESSION:
            return f"it is longer than {LONGEST_EXPRESSION} characters"
        code = re.sub(_STRING, "", expression)
        bindings = _BINDINGS.findall(code)
        if _growth(code, [variable for _, variable in bindings]) > MOST_GROWTH:
            return "it is too costly: it uses its variables too often"
        loops = sum(macro != "bind" for macro, _ in bindings)
        self._cost = min((40 + len(expression) // 4) * 8**loops, SLICE)
        reads = [match.groups() for match in _READS.finditer(expression) if match[1] and not match[2]]
        if all(read[2] for read in reads):
            self._reads = [(part == ".capacity", domain, key or field) for _, _, part, domain, key, field in reads]
        self._domains = [key or field for key, field in _DOMAINS.findall(expression)]
        self.work += 300 + len(expression)
        return self._runtime.compile(_RENAMED.sub(lambda match: match[0] + "_" * bool(match[1]), expression))

    def judge(self, driver: str, device: Device) -> bool | str:
        """Whether the selector takes the device, or else why it fails."""
        if isinstance(self._program, str):
            return self._program
        key: Hashable
        if self._reads is None:
            key = driver, device.allow_multiple_allocations, *device.attributes.items(), *device.capacity.items()
        else:
            parts: tuple[dict[str, Any], ...] = device.attributes, device.capacity
            key = driver, *[qualified(parts[part], driver, domain, name) for part, domain, name in self._reads]
        self.work += 2
        if (result := self._results.get(key)) is None:
            if len(self._results) >= MOST_KEPT_RESULTS:
                self._results.clear()
            result = self._results[key] = self._evaluate(driver, device)
        return result

    def _evaluate(self, driver: str, device: Device) -> bool | str:
        from scheduler_core.plugins.devices.cel_library import quantity, semver

        def value(attribute: DeviceAttribute) -> object:
            if attribute.is_list:
                return list(map(value, attribute.values))
            if attribute.version is not None:
                return semver(attribute.version)
            fields = attribute.string, attribute.integer, attribute.boolean
            return next((field for field in fields if field is not None), None)

        try:
            attributes = {name: value(attribute) for name, attribute in device.attributes.items()}
        except ValueError as error:
            return str(error)
        capacity = {name: quantity(each.value) for name, each in device.capacity.items()}
        maps = {"attributes": _by_domain(attributes, driver), "capacity": _by_domain(capacity, driver)}
        empty: dict[str, dict[str, Any]] = {domain: {} for domain in self._domains}
        padded = {part: empty | domains for part, domains in maps.items()}
        fields = {"driver": driver, "allowMultipleAllocations": device.allow_multiple_allocations}
        result = self._runtime.evaluate(self._program, {"device": fields | padded, "device_": maps})
        self.work += self._cost + 10 * self._runtime.calls
        return result


def _by_domain(entries: dict[str, Any], driver: str) -> dict[str, dict[str, Any]]:
    domains: dict[str, dict[str, Any]] = {}
    for full_name, value in entries.items():
        domain, _, name = full_name.rpartition("/")
        if value is not None:  # An attribute of a type that Berth does not know must fail a selector that reads it.
            domains.setdefault(domain or driver, {})[name] = value
    return domains


def _growth(code: str, variables: list[str]) -> float:
    """How many times over nested variables can repeat a value, as in `cel.bind(b, a + a, cel.bind(c, b + b, …))`.

    The runtime limits loops but not memory, and no API server has checked the cost of a manifest's selector.
    """
    words = Counter(re.findall(r"(?<![.\w])\w+", code))
    repeats = [max(words[name] / variables.count(name) - 1, 1) for name in variables]
    return prod(repeats)


class CelSelectors:
    """The selectors that one cluster has compiled."""

    def __init__(self) -> None:
        self._runtime: CelRuntime | None = None
        self._compiled = LruCache(256)

    def __getitem__(self, selector: DeviceSelector) -> CelSelector:
        return self._compiled.get(selector.expression, lambda: self._compile(selector.expression))

    def _compile(self, expression: str) -> CelSelector:
        from scheduler_core.plugins.devices.cel_library import CelRuntime

        self._runtime = self._runtime or CelRuntime()
        return CelSelector(expression, self._runtime)
