"""Derives form fields from a msgspec struct, so that a new plugin or argument needs no code in the admin."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec
from django import forms
from msgspec import inspect

from dashboard.admin.policy.fields import NumberField, PickField, RowsField, WordsField, YamlField

FieldPath = tuple[str, ...]
_SCALARS = (
    inspect.BoolType,
    inspect.IntType,
    inspect.FloatType,
    inspect.StrType,
    inspect.LiteralType,
    inspect.EnumType,
)
_type_info = cache(inspect.type_info)
_SPELLED_OUT = {"sec": "seconds", "num": "number", "qps": "QPS"}


class Setting(NamedTuple):
    keys: FieldPath  # The path from the struct to the field's value.
    field: forms.Field


def settings_of(struct: type[msgspec.Struct]) -> list[Setting]:
    info = _type_info(struct)
    assert isinstance(info, inspect.StructType)
    return list(_settings(info, ()))


def _settings(struct: inspect.StructType, above: FieldPath) -> Iterator[Setting]:
    for member in struct.fields:
        keys = (*above, member.encode_name)
        kind, description = _unwrap(member.type)
        if isinstance(kind, inspect.StructType) and _fits_a_form(kind):
            for setting in _settings(kind, keys):
                if not above:
                    setting.field.label = f"{label_of(keys[0])}: {str(setting.field.label).lower()}"
                setting.field.help_text = setting.field.help_text or description
                yield setting
        else:
            yield Setting(keys, _field(kind, label_of(member.encode_name), description, _default(member)))


def _field(kind: inspect.Type, label: str, description: str, default: Any) -> forms.Field:
    options: dict[str, Any] = {"label": label, "help_text": description, "required": False}
    if isinstance(kind, inspect.BoolType | inspect.LiteralType | inspect.EnumType):
        labels = _choices(kind)
        return PickField({None: f"Default ({labels[default]})" if default in labels else "Default"} | labels, **options)
    if isinstance(kind, inspect.IntType | inspect.FloatType | inspect.StrType):
        field: forms.Field
        if isinstance(kind, inspect.StrType):
            field = forms.CharField(empty_value=None, **options)
        else:
            field = forms.IntegerField(**options) if isinstance(kind, inspect.IntType) else NumberField(**options)
        field.widget.attrs["placeholder"] = f"{default:g}" if isinstance(default, float) else default or ""
        return field
    item = _item(kind)
    if isinstance(item, inspect.StrType):
        return WordsField(label=label, help_text=f"{description} Separate them with commas.", required=False)
    if isinstance(item, inspect.StructType) and _is_flat(item):
        if default:
            names = ", ".join(str(msgspec.structs.astuple(row)[0]) for row in default)
            options["help_text"] = f"{description} With no rows: {names}."
        return RowsField({keys[0]: field for keys, field in _settings(item, ())}, **options)
    return YamlField(label=label, help_text=f"{description} Write it in YAML.", required=False)


def _choices(kind: inspect.BoolType | inspect.LiteralType | inspect.EnumType) -> dict[Any, str]:
    if isinstance(kind, inspect.BoolType):
        return {True: "yes", False: "no"}
    values = kind.values if isinstance(kind, inspect.LiteralType) else [member.value for member in kind.cls]
    return {value: str(value) for value in values if value != ""}


def _unwrap(kind: inspect.Type) -> tuple[inspect.Type, str]:
    """The type without its annotation or its `| None`, and its description."""
    if isinstance(kind, inspect.Metadata):
        inner, description = _unwrap(kind.type)
        if choices := (kind.extra or {}).get("choices"):
            inner = inspect.LiteralType(choices)
        return inner, (kind.extra_json_schema or {}).get("description", description)
    if isinstance(kind, inspect.UnionType):
        others = [member for member in kind.types if not isinstance(member, inspect.NoneType)]
        if len(others) == 1:
            return _unwrap(others[0])
    return kind, ""


def _item(kind: inspect.Type) -> inspect.Type | None:
    return _unwrap(kind.item_type)[0] if isinstance(kind, inspect.CollectionType) else None


def _is_flat(struct: inspect.StructType) -> bool:
    return all(isinstance(_unwrap(member.type)[0], _SCALARS) for member in struct.fields)


def _fits_a_form(struct: inspect.StructType) -> bool:
    return not any(isinstance(field, YamlField) for _, field in _settings(struct, ()))


def _default(member: inspect.Field) -> Any:
    return None if member.default in (msgspec.NODEFAULT, msgspec.UNSET) else member.default


def label_of(name: str) -> str:
    """forgetAfterSec reads "Forget after seconds"."""
    text = " ".join(_SPELLED_OUT.get(word, word) for word in re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().split())
    return text[0].upper() + text[1:]
