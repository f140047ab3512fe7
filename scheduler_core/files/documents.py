"""The one place where the bytes of a file, in JSON or YAML and of any size, become documents.

A document is kept as JSON text. A large dump thus never exists as dictionaries, and the fields that Berth does not
declare are only skipped over.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.files.limits import MAX_DEPTH, TOO_DEEP
from scheduler_core.files.tool_output import line_at, only_yaml, skip_notices, without_pod_logs

# Is told of each key that one mapping gives twice with different values. As for kubectl, the last value counts.
OnConflict = Callable[[str], None]

_NOT_TEXT = "this is not UTF-8 or UTF-16 text"
# YAML's flow style also opens with a bracket, but does not quote its first key.
_JSON_START = re.compile(rb'(?:\[\s*)?\{\s*["}]|\[\s*\]')
_JSON_FAULT = re.compile(r"JSON is malformed: (?P<problem>.*) \(byte (?P<offset>\d+)\)")
_split_json = msgspec.json.Decoder(msgspec.Raw).decode_lines


def split_documents(data: bytes, source: str, on_conflict: OnConflict) -> list[msgspec.Raw]:
    """JSON values for as long as they last and then YAML, as kubectl reads a stream. `source` names it in errors.

    Only YAML's conflicts are reported here. Those of JSON show when a document is loaded.
    """
    with _naming(source):
        data = without_pod_logs(_as_utf8(data))
        documents: list[msgspec.Raw] = []
        end = 0
        while _JSON_START.match(data, start := skip_notices(data, end)):
            values, end = _json_values(data, start)
            documents += values
        if start < len(data):
            from scheduler_core.files.yaml_documents import parse_yaml  # JSON does not pay for this import.

            text = only_yaml(b"\n" * data.count(b"\n", 0, end) + data[end:]).decode()
            documents += (msgspec.Raw(msgspec.json.encode(value)) for value in parse_yaml(text, on_conflict))
        return documents


def load_document(document: msgspec.Raw, source: str, on_conflict: OnConflict = lambda conflict: None) -> Any:
    """The document as dictionaries and lists."""

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        if len(values) < len(pairs):
            keys = ", ".join(key for key, _ in pairs)  # They tell the place, and unlike values they hold no secret.
            for key in dict.fromkeys(key for key, value in pairs if values[key] != value):
                on_conflict(f"the key {key!r} is given twice with different values, among {keys:.80}")
        return values

    with _naming(source):
        value = json.loads(bytes(document).decode(), object_pairs_hook=mapping)
        _check_depth(value)
        msgspec.json.encode(value)  # An escape can spell half a character, which nothing later could print.
        return value


def may_repeat_keys(document: msgspec.Raw) -> bool:
    """Much quicker than `load_document`: decoding drops a repeated key, and its colon with it."""
    try:
        return msgspec.json.encode(msgspec.json.decode(document)).count(b":") != bytes(document).count(b":")
    except (msgspec.DecodeError, UnicodeError):
        return False  # The fault is reported if it is in a field that Berth reads.


def read_documents(data: bytes, source: str) -> list[Any]:
    """Every document that is not empty. A key with two values is refused, as in kube-scheduler's configuration."""

    def refuse(conflict: str) -> NoReturn:
        raise BadInput(f"{source}: {conflict}; keep one")

    values = (load_document(document, source, refuse) for document in split_documents(data, source, refuse))
    return [value for value in values if value is not None]


def without_zero_fraction(value: Any) -> Any:
    """kubectl takes `replicas: 3.0` as 3. Any other value is returned as it is."""
    return int(value) if type(value) is float and value.is_integer() and abs(value) < 1 << 63 else value


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise BadInput(f"{source}: {TOO_DEEP}") from None
    except UnicodeDecodeError as error:
        raise BadInput(f"{source}: line {line_at(error.object, error.start)}: {_NOT_TEXT}") from None
    except ValueError as error:
        raise BadInput(f"{source}: {error}") from None


def _as_utf8(data: bytes) -> bytes:
    if (encoding := json.detect_encoding(data)) != "utf-8":
        data = data.decode(encoding).encode()
    return data.replace(b"\n" + BOM_UTF8, b"\n")  # Files that `cat` has joined keep their byte-order marks.


def _json_values(data: bytes, start: int) -> tuple[list[msgspec.Raw], int]:
    """The values from `start` on, and the offset at which they end."""
    try:
        return _split_json(memoryview(data)[start:]), len(data)
    except msgspec.DecodeError as error:
        fault = _JSON_FAULT.fullmatch(str(error))
    offset = start + int(fault["offset"]) if fault else len(data) - 1
    line_start = data.rfind(b"\n", 0, offset) + 1
    if fault and line_start > start:
        with suppress(msgspec.DecodeError):  # If the lines before this one are whole values, the JSON ends here.
            return _split_json(memoryview(data)[start:line_start]), line_start
    if not fault:
        problem = "the JSON ends too early; was the file cut short?"
    elif "trailing comma" in fault["problem"]:
        problem = "not valid JSON: remove the comma before this bracket"
    elif data[offset : offset + 1] in (b"/", b"#"):
        problem = "not valid JSON: it has no comments"
    elif fault["problem"] == "invalid character":
        problem = "not valid JSON: expected a number, true, false, null or text in double quotes"
    else:
        problem = f"not valid JSON: {fault['problem']}"
    raise ValueError(f"line {line_at(data, offset)}, column {offset - line_start + 1}: {problem}")


def _check_depth(value: Any) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
    if level:
        raise ValueError(TOO_DEEP)
