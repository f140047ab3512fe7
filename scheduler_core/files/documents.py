"""The one place where JSON or YAML bytes become plain documents."""

import json
import re
from collections import Counter
from typing import Any, NoReturn

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.files.limits import MAX_BYTES, MAX_DEPTH, TOO_DEEP, TOO_LARGE

# YAML's flow style also opens with a bracket, but does not quote its first key.
_JSON_START = re.compile(r'[\s\ufeff]*(?=(?:\[\s*)?\{\s*["}]|\[\s*\])')


def read_documents(data: bytes, source: str) -> list[Any]:
    """Every document that is not empty, made only of what JSON can hold. `source` names the input in errors."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"{source}: {TOO_LARGE}")
    try:
        documents = _parse(read_text(data, source))
        _check_depth(documents)
        msgspec.json.encode(documents)  # An escape can spell half a character, which nothing later could print.
    except json.JSONDecodeError as error:
        raise BadInput(f"{source}: line {error.lineno}, column {error.colno}: {_json_problem(error)}") from None
    except RecursionError:
        raise BadInput(f"{source}: {TOO_DEEP}") from None
    except ValueError as error:
        raise BadInput(f"{source}: {error}") from None
    return [document for document in documents if document is not None]


def read_text(data: bytes, source: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{source}: line {line}: this is not UTF-8 or UTF-16 text") from None


def _parse(text: str) -> list[Any]:
    """JSON values for as long as they last, then YAML, as kubectl reads a stream."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_no_constant)
    documents, end = [], 0
    while start := _JSON_START.match(text, end):
        document, end = decoder.raw_decode(text, start.end())
        documents.append(document)
    if (rest := text[end:]).strip():
        from scheduler_core.files.yaml_documents import parse_yaml  # JSON does not pay for this import.

        documents += parse_yaml("\n" * text.count("\n", 0, end) + rest)
    return documents


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        keys = ", ".join(name for name, _ in pairs)  # They tell the place, and unlike values hold no secret.
        raise ValueError(f"the key {key!r} is given twice, among {keys:.80}; keep one")
    return mapping


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number that JSON allows")


def _json_problem(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return "the JSON ends too early; was the file cut short?"
    if error.doc[error.pos] in "}]" and error.doc[: error.pos].rstrip().endswith(","):
        return "not valid JSON: remove the comma before this bracket"
    if error.doc[error.pos] in "/#":
        return "not valid JSON: it has no comments"
    return f"not valid JSON: {error.msg.removesuffix(' at').lower()}"


def _check_depth(documents: list[Any]) -> None:
    level: list[Any] = [documents]
    for _ in range(MAX_DEPTH + 1):
        level = [
            value
            for parent in level
            for value in (parent.values() if type(parent) is dict else parent)
            if type(value) in (dict, list)
        ]
    if level:
        raise ValueError(TOO_DEEP)
