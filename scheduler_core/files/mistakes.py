"""Describes a wrong or misspelt field, in the words of someone who is looking at the file."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from scheduler_core.objects.choices import unknown_values
from scheduler_core.spelling import NEARLY_EQUAL, closest, with_suggestion

_COMPLAINT = re.compile(r"(?P<problem>.*?)(?: - at `\$\.?(?P<path>[^`]*)`)?", re.DOTALL)
_WRONG_TYPE = re.compile(r"Expected `(?P<wanted>[^`]*)`, got `(?P<found>\w+)`")
_MISSING = re.compile(r"Object missing required field `(?P<field>[^`]*)`")
_QUOTED_SCALAR = re.compile(r"-?\d+(\.\d+)?|true|false")
_TYPE_NAMES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "datetime": "a time",
}
_PYTHON_TYPES = {"array": "list", "object": "dict", "null": "NoneType"}
_OF_THE_POD = ("affinity", "containers", "nodeSelector", "priorityClassName", "schedulerName", "tolerations")
_BELONGS_IN = {
    **dict.fromkeys((*_OF_THE_POD, "topologySpreadConstraints"), "the pod's spec"),
    **dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), "affinity"),
    **dict.fromkeys(("requests", "limits"), "resources"),
}


def describe_mistake(error: msgspec.ValidationError, document: Any) -> tuple[str, str]:
    """The field's path and its problem, such as `nodeSelector.gpu` and `expected text, got true; put it in quotes`."""
    complaint = _COMPLAINT.fullmatch(str(error))
    assert complaint is not None
    problem, path = complaint["problem"], complaint["path"] or ""
    if missing := _MISSING.fullmatch(problem):
        path, problem = f"{path}.{missing['field']}".lstrip("."), "missing"
    elif wrong := _WRONG_TYPE.fullmatch(problem):
        path, value = _follow(path, document, _PYTHON_TYPES.get(wrong["found"], wrong["found"]))
        wanted = [_TYPE_NAMES.get(name, name) for name in wrong["wanted"].split(" | ") if name != "null"]
        nested = isinstance(value, dict | list)  # It may hold an `env` or a command, and so a secret.
        kind = _TYPE_NAMES["object" if isinstance(value, dict) else "array"]
        got = kind if nested else f"{json.dumps(value, ensure_ascii=False):.60}"
        problem = f"expected {' or '.join(wanted)}, got {got}"
        if wanted == ["text"] and not nested:
            problem += "; put it in quotes"
        elif isinstance(value, str) and _QUOTED_SCALAR.fullmatch(value) and not {"a list", "a mapping"} & {*wanted}:
            problem += "; remove the quotes"
    else:
        problem = problem.replace("Invalid enum value", "there is no such choice as").replace("`", "")
    return path, problem


def _follow(path: str, value: Any, found: str) -> tuple[str, Any]:
    """msgspec writes `[...]` for any key of a mapping. The one at fault is the first whose value has the type found."""
    for index, any_key, field in re.findall(r"\[(\d+)\]|(\[\.\.\.\])|([^.\[]+)", path):
        if any_key:
            field = next(key for key, item in value.items() if type(item).__name__ == found)
            path = path.replace(any_key, f".{field}", 1)
        if index:
            value = value[int(index)]
        elif field in value:
            value = value[field]
    return path, value


def find_typos(decoded: object, document: Any, path: str = "") -> Iterator[str]:
    """Compares a document with what was decoded from it, to find the fields that the decoder dropped by mistake.

    `kubectl apply` refuses every unknown field. Berth declares few of a manifest's fields, so it can refuse only
    those that resemble its own, or that are its own in the wrong place.
    """
    if isinstance(decoded, tuple):
        for index, (item, written) in enumerate(zip(decoded, document, strict=True)):
            yield from find_typos(item, written, f"{path}[{index}]")
    elif isinstance(decoded, msgspec.Struct):
        fields = dict(zip(decoded.__struct_encode_fields__, decoded.__struct_fields__, strict=True))
        for key, written in document.items():
            at = f"{path}.{key}".lstrip(".")
            if key in ("annotations", "status", "volumeMounts"):
                continue
            if key in fields:
                yield from find_typos(getattr(decoded, fields[key]), written, at)
            elif key in _BELONGS_IN and not path.endswith("resources"):
                yield f"{at}: this belongs in {_BELONGS_IN[key]}; check its indentation"
            elif _is_misspelt(key, decoded.__struct_encode_fields__):
                yield with_suggestion(f"{at}: there is no such field", key, fields)


def find_misspelt_values(decoded: object) -> Iterator[str]:
    """A value that resembles no known one is not a typo: it may come from a later Kubernetes."""
    for path, value, choices in unknown_values(decoded):
        if _is_misspelt(value, choices):
            yield with_suggestion(f"{path}: there is no such choice as {value!r}", value, choices)


@lru_cache(maxsize=1024)  # Every pod of a dump has the same few dozen fields that Berth does not declare.
def _is_misspelt(word: str, known: tuple[str, ...]) -> bool:
    return bool(closest(word, known, NEARLY_EQUAL))
