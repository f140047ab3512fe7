"""Turns part of a policy into a struct, or says exactly where it is wrong."""

from typing import Any, TypeVar

import msgspec

from scheduler_core.files.documents import without_zero_fraction
from scheduler_core.files.mistakes import describe_mistake
from scheduler_core.objects.choices import unknown_values
from scheduler_core.policy.errors import PolicyError
from scheduler_core.spelling import with_suggestion

T = TypeVar("T")


def convert(value: Any, target: type[T], path: str) -> T:
    value = _tidied(value)
    _refuse_unknown_fields(value, msgspec.inspect.type_info(target), path)
    try:
        converted = msgspec.convert(value, target)
    except msgspec.ValidationError as error:
        field, problem = describe_mistake(error, value)
        where = path + field if field.startswith("[") else f"{path}.{field}"
        if problem == "missing":
            problem = "this field is required"
        elif "matching regex" in problem:
            problem = "this is not a valid name or label key, such as batch-pool"
        raise PolicyError(where.strip("."), problem) from None
    for unknown in unknown_values(converted, path):  # Policies reuse the lenient types of pods.
        raise PolicyError(unknown.path, f"{unknown.value!r} is none of {', '.join(unknown.choices)}")
    return converted


def _tidied(value: Any) -> Any:
    """A key with nothing after it means the same as no key."""
    if isinstance(value, dict):
        return {key: _tidied(item) for key, item in value.items() if item is not None}
    return [_tidied(item) for item in value] if isinstance(value, list) else without_zero_fraction(value)


def _refuse_unknown_fields(value: Any, expected: msgspec.inspect.Type, path: str) -> None:
    """The decoder would ignore unknown fields, since policies reuse the lenient types of pods."""
    match expected, value:
        case msgspec.inspect.Metadata(type=inner), _:
            _refuse_unknown_fields(value, inner, path)
        case msgspec.inspect.UnionType(types=options), _:
            for option in options:
                _refuse_unknown_fields(value, option, path)
        case msgspec.inspect.VarTupleType(item_type=item_type), list():
            for index, item in enumerate(value):
                _refuse_unknown_fields(item, item_type, f"{path}[{index}]")
        case msgspec.inspect.StructType(fields=fields), dict():
            known = {field.encode_name: field.type for field in fields}
            for key, item in value.items():
                where = f"{path}.{key}".lstrip(".")
                if key not in known:
                    raise PolicyError(where, with_suggestion("unknown field", str(key), known))
                _refuse_unknown_fields(item, known[key], where)
