"""Fields that hold one of a few words, to which a later Kubernetes may add.

Such a field is decoded as plain text, so that a new word costs an object none of its other fields. `unknown_values`
then finds the words that Berth does not know.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import msgspec


def one_of(*choices: str) -> msgspec.Meta:
    """Annotates a `str` field with the values that Berth knows."""
    return msgspec.Meta(extra={"choices": choices})


class UnknownValue(NamedTuple):
    path: str
    value: str
    choices: tuple[str, ...]


def unknown_values(value: object, path: str = "") -> Iterator[UnknownValue]:
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from unknown_values(item, f"{path}[{index}]")
    elif isinstance(value, msgspec.Struct):
        for attribute, name, choices in _fields(type(value)):
            item = getattr(value, attribute)
            if choices and item not in choices:
                yield UnknownValue(f"{path}.{name}".lstrip("."), item, choices)
            elif item and not isinstance(item, str | int | dict):
                yield from unknown_values(item, f"{path}.{name}")


@cache
def _fields(struct: type[msgspec.Struct]) -> list[tuple[str, str, tuple[str, ...]]]:
    return [(field.name, field.encode_name, _choices(field.type)) for field in msgspec.structs.fields(struct)]


def _choices(annotation: object) -> tuple[str, ...]:
    for meta in getattr(annotation, "__metadata__", ()):
        if isinstance(meta, msgspec.Meta) and meta.extra:
            return tuple(meta.extra.get("choices", ()))
    return ()
