"""Decisions as a file. It is streamed in batches, so its size costs no memory and holds no transaction open."""

import csv
import io
from collections.abc import AsyncIterator, Iterable

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from dashboard.api.schemas import DecisionOut
from dashboard.queries.decisions import list_decisions
from dashboard.queries.filters import DecisionFilter

FORMATS = {"csv": "text/csv; charset=utf-8", "json": "application/json"}
BATCH = 500

_FORMULA_SIGNS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def export(asked: DecisionFilter, kind: str) -> StreamingHttpResponse:
    batches = _batches(asked.model_copy(update={"limit": BATCH, "cursor": None}))
    headers = {"Content-Disposition": content_disposition_header(True, f"decisions.{kind}")}
    return StreamingHttpResponse(_csv(batches) if kind == "csv" else _json(batches), FORMATS[kind], headers=headers)


async def _batches(asked: DecisionFilter) -> AsyncIterator[list[DecisionOut]]:
    while True:
        history = await sync_to_async(list_decisions)(asked)
        yield [DecisionOut.model_validate(decision) for decision in history.items]
        if history.next is None:
            return
        asked.cursor = history.next


async def _json(batches: AsyncIterator[list[DecisionOut]]) -> AsyncIterator[str]:
    yield "["
    separator = "\n"
    async for batch in batches:
        if batch:
            yield separator + ",\n".join(decision.model_dump_json() for decision in batch)
            separator = ",\n"
    yield "\n]\n"


async def _csv(batches: AsyncIterator[list[DecisionOut]]) -> AsyncIterator[str]:
    yield _lines([DecisionOut.model_fields])
    async for batch in batches:
        yield _lines(decision.model_dump(mode="json").values() for decision in batch)


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet takes a cell that starts with an apostrophe as text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) else cell
