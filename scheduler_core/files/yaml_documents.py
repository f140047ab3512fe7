"""YAML as Kubernetes reads it: keys and dates are text, and the result is what JSON could hold.

Values are built straight from the parser's events. PyYAML's own loader is several times slower on a large dump, lets
a repeated key pass in silence, and overflows the C stack on deep nesting.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml

from scheduler_core.files.limits import MAX_ALIAS_GROWTH, MAX_BYTES, MAX_DEPTH, TOO_DEEP, TOO_MANY_ALIASES

_WORDS = {
    spelling: value
    for value, words in ((None, ("", "~", "null")), (True, ("true", "yes", "on")), (False, ("false", "no", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]{1,30})|(?P<whole>0|[1-9][0-9_]{0,30}|0x[0-9a-fA-F]{1,30})"
    r"|(?:[0-9]{1,30}\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)"
)
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_TAG}str", f"{_TAG}timestamp", f"{_TAG}binary")
_KNOWN_TAGS = {None, *_TEXT_TAGS, *(_TAG + name for name in ("null", "bool", "int", "float", "map", "seq"))}
_MERGE = "<<"
_USUAL_FAULTS = (
    (r"^\s*(//|/\*)|,\s*//", "JSON and YAML have no // or /* comments"),
    (r"^ *\t", "a tab indents this line; use spaces"),
    (r"\xa0", "it holds a no-break space, as text copied from a page may; use a plain one"),
    (r"\{\{", "it holds a {{ template }}; render it first"),
)


def parse_yaml(text: str, on_conflict: Callable[[str], None]) -> list[Any]:
    """Raises ValueError, with the line. Tells `on_conflict` of each key that is given twice with different values."""
    try:
        return _Builder(text, on_conflict).build()
    except yaml.MarkedYAMLError as error:
        raise ValueError(_describe(error, text)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ValueError(f"line {line}: not valid YAML: {error.reason}") from None


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    mark, start = error.problem_mark, error.context_mark
    assert mark is not None
    if "nesting depth" in str(error.problem):  # The scanner reads ahead, and can meet its own limit first.
        return f"line {mark.line + 1}: {TOO_DEEP}"
    context = f" ({error.context} from line {start.line + 1})" if start and start.line != mark.line else ""
    place = f"line {mark.line + 1}, column {mark.column + 1}"
    problem = error.problem
    if "cannot start any token" in str(problem):
        problem = f"nothing may start with {text[mark.index]!r}; remove it, or put the value in quotes"
    return _usual_fault(text, mark.line + 1) or f"{place}: not valid YAML: {problem}{context}"


def _usual_fault(text: str, line: int) -> str | None:
    """The parser says only what it expected, at the fault or a line after it. A first line can mislead it longer."""
    lines = text.split("\n", line)
    for number in (*range(min(line, len(lines)), max(line - 2, 0), -1), 1):
        for pattern, fault in _USUAL_FAULTS:
            if re.search(pattern, lines[number - 1].partition("#")[0]):
                return f"line {number}: {fault}"
    return None


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end is still to come."""

    value: Any
    anchor: str | None = None
    size_before: int = 0
    key: str | None = None  # The key whose value comes next.
    repeated_at: int = 0  # The line of that key, if the mapping has it already.
    repeats_kind: bool = False
    replaces_object: bool = False  # A later `metadata` or `items` has replaced a different one.

    @property
    def wants_key(self) -> bool:
        return self.key is None and type(self.value) is dict


class _Builder:
    def __init__(self, text: str, on_conflict: Callable[[str], None]) -> None:
        self._on_conflict = on_conflict
        self._parser = yaml.CSafeLoader(text)
        self._open = [_Open([])]
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._plain: dict[str, Any] = dict(_WORDS)  # Also lets equal strings share their memory.
        self._size = 0  # Of everything so far, with aliases written out.
        self._largest = min(len(text) * (MAX_ALIAS_GROWTH + 1), MAX_BYTES)

    def build(self) -> list[Any]:
        handlers: dict[type, Any] = {
            yaml.ScalarEvent: self._scalar,
            yaml.AliasEvent: self._alias,
            yaml.MappingStartEvent: self._start,
            yaml.SequenceStartEvent: self._start,
            yaml.MappingEndEvent: self._end,
            yaml.SequenceEndEvent: self._end,
        }
        while event := self._parser.get_event():
            if handle := handlers.get(type(event)):
                try:
                    handle(event)
                except ValueError as error:
                    raise ValueError(f"line {self._open[-1].repeated_at or _line(event)}: {error}") from None
        documents: list[Any] = self._open[0].value
        return documents

    def _scalar(self, event: yaml.ScalarEvent) -> None:
        value = text = event.value
        if event.tag is not None:
            _check_tag(event.tag)
        if event.tag not in _TEXT_TAGS and (event.tag or not event.style):
            if text not in self._plain:
                self._plain[text] = _number_or_text(text)
            value = self._plain[text]
        self._size += len(text) + 1
        if event.anchor:
            self._anchors[event.anchor] = value, len(text) + 1
        self._add(text if type(value) is not str and self._open[-1].wants_key else value, event)

    def _alias(self, event: yaml.AliasEvent) -> None:
        if event.anchor not in self._anchors:
            raise ValueError(f"the alias *{event.anchor} has no complete anchor before it")
        value, size = self._anchors[event.anchor]
        self._size += size
        if self._size > self._largest:
            raise ValueError(TOO_MANY_ALIASES)
        self._add(value, event)

    def _start(self, event: yaml.CollectionStartEvent) -> None:
        _check_tag(event.tag)
        if len(self._open) > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        self._open.append(_Open({} if type(event) is yaml.MappingStartEvent else [], event.anchor, self._size))
        self._size += 1

    def _end(self, event: yaml.CollectionEndEvent) -> None:
        closed = self._open.pop()
        value = _merged(closed.value) if type(closed.value) is dict and _MERGE in closed.value else closed.value
        if closed.anchor:
            self._anchors[closed.anchor] = value, self._size - closed.size_before
        self._add(value, event)

    def _add(self, value: Any, event: yaml.Event) -> None:
        parent = self._open[-1]
        if parent.key is not None:
            if parent.repeated_at:
                value = self._repeat(parent, parent.key, value)
            parent.value[parent.key], parent.key = value, None
        elif type(parent.value) is list:
            parent.value.append(value)
        elif type(value) is not str:
            raise ValueError("a key must be text; if this is a {{ template }}, render it first")
        elif value.startswith("\xa0"):
            raise ValueError("no-break spaces indent this line, as in text copied from a page; use plain ones")
        else:
            parent.key = value
            if value in parent.value:
                parent.repeated_at = _line(event)

    def _repeat(self, parent: _Open, key: str, value: Any) -> Any:
        """The value that counts for a key that the mapping has already."""
        earlier = parent.value[key]
        if key == _MERGE:
            value = [*_as_list(value), *_as_list(earlier)]
        elif len(self._open) == 2 and _joins_objects(parent, key, differs=value != earlier):
            raise ValueError("a second object would replace the one before it; put a line of --- between them")
        elif value != earlier:
            self._on_conflict(f"line {parent.repeated_at}: the key {key!r} is given twice with different values")
        parent.repeated_at = 0
        return value


def _joins_objects(document: _Open, key: str, differs: bool) -> bool:
    """Notes a repeated key of a whole document. Files that `cat` has joined look like one object with such keys."""
    document.repeats_kind |= key == "kind"
    document.replaces_object |= differs and key in ("metadata", "items")
    return document.repeats_kind and document.replaces_object


def _line(event: yaml.Event) -> int:
    assert event.start_mark is not None
    return event.start_mark.line + 1


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _check_tag(tag: str | None) -> None:
    if tag not in _KNOWN_TAGS:
        raise ValueError(f"the tag {tag} means nothing to Kubernetes")


def _number_or_text(text: str) -> int | float | str:
    number = _NUMBER.fullmatch(text)
    if not number:
        return text
    if number["octal"]:
        return int(text, 8)
    return int(text.replace("_", ""), 0) if number["whole"] else float(text)


def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
    """A mapping's own keys come first, then those of its `<<` in order."""
    for base in _as_list(mapping.pop(_MERGE)):
        if type(base) is not dict:
            raise ValueError("<< must name a mapping, or a list of them")
        mapping = base | mapping
    return mapping
