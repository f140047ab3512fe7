"""The JSON form, which scripts depend on. It is written a pod at a time, since each lists every node."""

import re
from typing import Any, BinaryIO

import msgspec

from berth.explain.inquiry import Inquiry
from scheduler_core.engine.scheduling.verdict import Verdict

# JSON may hold DEL and the C1 controls as they are, but this may be going to a terminal.
_UNESCAPED_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def write_json(inquiry: Inquiry, out: BinaryIO) -> None:
    out.write(b'{"pods":[')
    for index, subject in enumerate(inquiry.subjects):
        advice = inquiry.advise(subject)
        encoded = encode_for_terminal(_pod(inquiry.judge(subject)) | {"fixes": advice.fixes, "notes": advice.notes})
        out.write((b",\n" if index else b"\n") + encoded)
    out.write(b"\n]}\n")


def encode_for_terminal(value: object) -> bytes:
    encoded = msgspec.json.encode(value)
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
