"""A policy as YAML, and the lines in which two policies differ."""

import re
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

import yaml

from scheduler_core.models.policy import Document

CONTEXT_LINES = 6
# PyYAML would leave some of these bare, where Kubernetes reads a number or a truth value.
_MISTAKABLE = re.compile(r"[-+.\d][-+.\da-fox_]*|[yn]", re.IGNORECASE)


class DiffLine(NamedTuple):
    kind: Literal["same", "removed", "added", "gap"]
    text: str = ""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if _MISTAKABLE.fullmatch(text) else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def to_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=120)


def diff(old: Document, new: Document) -> list[DiffLine]:
    """Empty if the two are the same, whatever the order of their keys."""
    before, after = to_yaml(_ordered_like(old, new)).splitlines(), to_yaml(new).splitlines()
    lines: list[DiffLine] = []
    for hunk in SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(CONTEXT_LINES):
        if hunk[0][1] > 0:
            lines.append(DiffLine("gap"))
        for operation, old_start, old_end, new_start, new_end in hunk:
            if operation == "equal":
                lines += [DiffLine("same", text) for text in before[old_start:old_end]]
            else:
                lines += [DiffLine("removed", text) for text in before[old_start:old_end]]
                lines += [DiffLine("added", text) for text in after[new_start:new_end]]
    return lines


def _ordered_like(value: Any, model: Any) -> Any:
    if isinstance(value, dict) and isinstance(model, dict):
        shared = iter([key for key in model if key in value])
        keys = [next(shared) if key in model else key for key in value]
        return {key: _ordered_like(value[key], model.get(key)) for key in keys}
    if isinstance(value, list) and isinstance(model, list):
        return [_ordered_like(item, model[at] if at < len(model) else None) for at, item in enumerate(value)]
    return value
