"""Fields that hold one of a few words, to which a later Kubernetes may add.

Such a field is decoded as plain text, so that a new word costs an object none of its other fields. `unknown_values`
then finds the words that Berth does not know.
"""

from functools import cache
from typing import NamedTuple, get_args

import msgspec

_SEQUENCES = tuple, list


def one_of(*choices: str) -> msgspec.Meta:
    """Annotates a `str` field with the values that Berth knows."""
    return msgspec.Meta(extra={"choices": choices})


class UnknownValue(NamedTuple):
    path: str
    value: str
    choices: tuple[str, ...]


def unknown_values(value: object, path: str = "") -> list[UnknownValue]:
    return [each._replace(path=f"{path}{each.path}".lstrip(".")) for each in _unknown_in(value)]


def _unknown_in(value: object) -> list[UnknownValue]:
    """Nearly always there is none, so a path is put together only on the way back from one."""
    found = []
    if isinstance(value, _SEQUENCES):
        for index, item in enumerate(value):
            for inner in _unknown_in(item):
                found.append(inner._replace(path=f"[{index}]{inner.path}"))
        return found
    kind: type = type(value)
    for attribute, name, choices in _fields(kind):
        item = getattr(value, attribute)
        if choices:
            if item not in choices:
                found.append(UnknownValue(f".{name}", item, choices))
        elif item:
            for inner in _unknown_in(item):
                found.append(inner._replace(path=f".{name}{inner.path}"))
    return found


@cache
def _fields(struct: type) -> list[tuple[str, str, tuple[str, ...]]]:
    """Those that have choices, or hold a part that has any."""
    if not issubclass(struct, msgspec.Struct):
        return []
    fields = (field for field in msgspec.structs.fields(struct) if _has_choices(field.type))
    return [(field.name, field.encode_name, _choices(field.type)) for field in fields]


def _has_choices(annotation: object, within: tuple[object, ...] = ()) -> bool:
    parts = get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct) and annotation not in within:
        parts = tuple(field.type for field in msgspec.structs.fields(annotation))
    return bool(_choices(annotation)) or any(_has_choices(part, (*within, annotation)) for part in parts)


def _choices(annotation: object) -> tuple[str, ...]:
    for meta in getattr(annotation, "__metadata__", ()):
        if isinstance(meta, msgspec.Meta) and meta.extra:
            return tuple(meta.extra.get("choices", ()))
    return ()
