"""Finds the names and values in a CEL selector that no device has, and the similar ones that a node's devices have."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.fixes.labels import TYPO_SIMILARITY
from scheduler_core.objects.devices import CelExpression, Device, DeviceSelector, ResourceSlice
from scheduler_core.plugins.devices.inventory import DeviceInventory
from scheduler_core.spelling import closest

MOST_WORDS = 16  # Of one selector.
_WORD = r"[\w./ -]+"  # Anything else would need quoting in CEL.
_NAME = re.compile(
    rf"""\[\s*["']({_WORD})["']\s*\]|(?<=\])\.(\w+)\b(?!\s*\()"""
)  # A domain, an attribute or a capacity.
_VALUE = re.compile(rf"""==\s*["']({_WORD})["']""")


class Correction(NamedTuple):
    selector: DeviceSelector  # With this correction and those before it.
    written: str
    meant: str
    is_slip: bool  # Else the two may well be different things, as a100 and h100 are.


def corrections_for(selector: DeviceSelector, row: int, cluster: Cluster) -> Iterator[Correction]:
    expression = selector.expression
    parts = cluster.index(DeviceInventory).in_reach(row)
    on_node = [(pool.id.driver, pool.devices[position]) for pool, positions in parts for position in positions]
    for pattern, words_of in ((_NAME, _names), (_VALUE, _values)):
        here = {word for word in words_of(on_node) if re.fullmatch(_WORD, word)}
        for written in [*dict.fromkeys(match[match.lastindex or 0] for match in pattern.finditer(expression))][
            :MOST_WORDS
        ]:
            similar = [] if written in here else closest(written, here, TYPO_SIMILARITY)
            slices = (each.spec for each in cluster.store[ResourceSlice].values())
            if similar and written not in words_of((each.driver, one) for each in slices for one in each.devices):
                expression = _replaced(pattern, expression, written, similar[0])
                is_slip = pattern is _NAME or _differ_only_in_form(written, similar[0])
                yield Correction(DeviceSelector(CelExpression(expression)), written, similar[0], is_slip)


def _names(devices: Iterable[tuple[str, Device]]) -> Iterator[str]:
    for driver, device in devices:
        yield driver
        for name in (*device.attributes, *device.capacity):
            yield from name.split("/")


def _values(devices: Iterable[tuple[str, Device]]) -> Iterator[str]:
    for driver, device in devices:
        yield driver
        yield from (each.string for each in device.attributes.values() if each.string)


def _replaced(pattern: re.Pattern[str], expression: str, written: str, meant: str) -> str:
    def corrected(match: re.Match[str]) -> str:
        return match[0].replace(written, meant) if match[match.lastindex or 0] == written else match[0]

    return pattern.sub(corrected, expression)


def _differ_only_in_form(written: str, meant: str) -> bool:
    """In case, punctuation or the order of letters. A model's name often differs from another's by one character."""
    letters, digits = ([re.findall(kind, word.lower()) for word in (written, meant)] for kind in ("[a-z]", "[0-9]"))
    return sorted(letters[0]) == sorted(letters[1]) and digits[0] == digits[1]
