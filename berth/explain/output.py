"""Writes an answer as JSON or as lines, to a terminal in any encoding or to a pipe that may close early."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import msgspec

from berth.explain.inquiry import Inquiry
from berth.terminal import printable
from scheduler_core.engine.scheduling.verdict import Verdict

# JSON allows DEL and the C1 control characters unescaped, but a terminal would obey them.
_UNESCAPED_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


@contextmanager
def tolerating_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_answer(output: str, answer: object, lines: Iterable[str]) -> None:
    """`output` is that of `--output`."""
    with tolerating_closed_pipe():
        if output == "json":
            sys.stdout.buffer.write(encode_for_terminal(answer) + b"\n")
        else:
            write_lines(lines)
        sys.stdout.flush()


def write_lines(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for line in lines:
        print(printable(line))


def write_json(inquiry: Inquiry, out: BinaryIO) -> None:
    """Writes a pod at a time, since each one lists every node. Scripts depend on these fields."""
    out.write(b'{"pods":[')
    for index, subject in enumerate(inquiry.subjects):
        advice = inquiry.advise(subject)
        encoded = encode_for_terminal(_pod(inquiry.judge(subject)) | {"fixes": advice.fixes, "notes": advice.notes})
        out.write((b",\n" if index else b"\n") + encoded)
    out.write(b"\n]}\n")


def encode_for_terminal(value: object) -> bytes:
    return escape_controls(msgspec.json.encode(value))


def escape_controls(encoded: bytes) -> bytes:
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    return _UNESCAPED_CONTROLS.sub(lambda control: b"\\u%04x" % control[0][-1], encoded)


def _pod(verdict: Verdict) -> dict[str, Any]:
    nodes = [
        {"name": name, "scores": verdict.scores(row), "failed": verdict.failures(row)}
        for row, name in enumerate(verdict.cluster.nodes.roster)
        if name
    ]
    pod = verdict.pod
    return {"namespace": pod.namespace, "name": pod.name, "message": verdict.message, "nodes": nodes}
