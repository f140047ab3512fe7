"""Writes an answer as JSON or as lines, to a terminal in any encoding or to a pipe that may close early."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import msgspec
import numpy as np

from berth.explain.inquiry import Inquiry, Subject
from berth.explain.workloads import Survey
from berth.terminal import printable
from scheduler_core.advice.diagnosis.explanation import Explanation
from scheduler_core.advice.diagnosis.refusal import gang_answer, refusal_answer
from scheduler_core.advice.diagnosis.workloads import as_record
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


def write_json(inquiry: Inquiry, survey: Survey, out: BinaryIO, most_nodes: int | None = None) -> None:
    """Writes a pod at a time, since each one may list every node. Scripts depend on these fields."""
    out.write(b'{"pods":[')
    for index, subject in enumerate(inquiry.subjects):
        advice = inquiry.advise(subject)
        fields = _pod(inquiry, subject, most_nodes) | {"fixes": advice.fixes, "notes": advice.notes}
        out.write((b",\n" if index else b"\n") + encode_for_terminal(fields))
    lists = {
        "workloads": [
            as_record(status, notes) | {"fixes": inquiry.fixes_for_refused(status)}
            for status, notes in survey.workloads
        ],
        "not_started": [
            {"namespace": pod.namespace, "name": pod.name, "node": pod.spec.node_name, "cause": cause}
            | {"summary": answer.summary, "notes": notes}
            for pod, cause, answer, notes in survey.stuck_pods
        ],
        "manifests": [
            ref._asdict() | {"summary": answer.summary, "causes": answer.obstacles}
            for ref, answer in survey.applied.items()
        ],
    }
    out.write(b"\n]," + encode_for_terminal(lists).removeprefix(b"{") + b"\n")


def encode_for_terminal(value: object) -> bytes:
    return escape_controls(msgspec.json.encode(value))


def escape_controls(encoded: bytes) -> bytes:
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    return _UNESCAPED_CONTROLS.sub(lambda control: b"\\u%04x" % control[0][-1], encoded)


def _pod(inquiry: Inquiry, subject: Subject, most_nodes: int | None) -> dict[str, Any]:
    gang, verdict = inquiry.waiting_gang(subject), inquiry.judge(subject)
    names, pod = verdict.cluster.nodes.roster, verdict.pod
    rows = (row for row, name in enumerate(names) if name) if most_nodes is None else _best_rows(verdict, most_nodes)
    if subject.refusal:
        summary = f"The API server refuses it: {subject.refusal}."
    elif gang:
        summary = gang_answer(gang.evidence()).in_one_line
    elif verdict.fits:
        summary = f"It fits, best on {verdict.chosen}."
    else:
        summary = refusal_answer(Explanation.of(verdict), verdict.cause).in_one_line
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "template": subject.template is not None,
        "summary": summary,
        "cause": gang.cause if gang else verdict.cause,
        "message": verdict.message,
        "feasible": len(verdict.rows),
        "nodes": [{"name": names[row], "scores": verdict.scores(row), "failed": verdict.failures(row)} for row in rows],
    }


def _best_rows(verdict: Verdict, most: int) -> list[int]:
    """The chosen node, the others that fit by their scores, and then the nearest misses."""
    ranked: list[int] = verdict.rows[np.argsort(-verdict.totals, kind="stable")[:most]].tolist()
    rows = list(dict.fromkeys([] if verdict.chosen_row is None else [verdict.chosen_row, *ranked]))[:most]
    return rows + (verdict.nearest_misses(most - len(rows)) if len(rows) < most and verdict.failed else [])
