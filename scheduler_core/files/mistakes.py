"""Puts the parsers' complaints in the words of someone who is looking at the file."""

import json
import re
from typing import Any

import msgspec

_COMPLAINT = re.compile(r"(?P<problem>.*?)(?: - at `\$\.?(?P<path>[^`]*)`)?", re.DOTALL)
_WRONG_TYPE = re.compile(r"Expected `(?P<wanted>[^`]*)`, got `(?P<found>\w+)`")
_MISSING = re.compile(r"Object missing required field `(?P<field>[^`]*)`")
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
_USUAL_FAULTS = (
    (r"^\s*```", "this is a Markdown fence; remove it"),
    (r"^\s*(//|/\*)|,\s*//", "JSON and YAML have no // or /* comments"),
    (r"^ *\t", "a tab indents this line; use spaces"),
    (r"\xa0", "it holds a no-break space, as text copied from a page may; use a plain one"),
    (r"\{\{", "it holds a {{ template }}; render it first"),
)


def usual_fault(text: str, line: int) -> str | None:
    """A parser stops at the fault or a line after it, and says only what it expected."""
    lines = text.split("\n", line)
    for number in range(min(line, len(lines)), max(line - 2, 0), -1):
        for pattern, fault in _USUAL_FAULTS:
            if re.search(pattern, lines[number - 1]):
                return f"line {number}: {fault}"
    return None


def describe_mistake(error: msgspec.ValidationError, document: Any) -> str:
    """Such as `spec.nodeSelector.gpu: expected text, got true; put it in quotes`."""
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
    else:
        problem = problem.replace("Invalid enum value", "there is no such choice as").replace("`", "")
    return f"{path}: {problem}" if path else problem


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
