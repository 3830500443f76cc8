"""Replies about rows, as JSON or as CSV with one line a row."""

import codecs
from collections.abc import Iterator, Sequence
from typing import Any

from starlette.responses import StreamingResponse

from nearkin.api.call import Answer, Call
from nearkin.api.decoding.validation import Schema
from nearkin.api.encoding.csv_reply import csv_lines, csv_reply
from nearkin.api.encoding.negotiation import require
from nearkin.api.media_types import CSV, JSON
from nearkin.base.clustering import LABELS
from nearkin.base.outliers import SCORES
from nearkin.execution import paged
from nearkin.execution.paged import PagedResults, Rows
from nearkin.messages import Note
from nearkin.models.reply_size import reserve_results
from nearkin.services.replies import RowReply, with_notes

_KEEP_NOTE = f"`keep` adds columns to a CSV reply only. Send `Accept: {CSV}` for one."


def row_reply(call: Call, reply: RowReply) -> Answer:
    """Writes the reply to a request about rows in the type that the caller prefers."""
    fields, rows = reply.fields, reply.rows
    if rows is None:
        require_json(call)
    elif call.prefers(CSV):
        return _csv(rows, 0, rows.total, fields.get("model_id"), fields["notes"])
    return json_of(reply)


def require_json(call: Call) -> None:
    """Refuses a caller who accepts only CSV, for a request that has no rows to write."""
    require(call.accept, (JSON,), "This request has no result for each row, so it")


def json_of(reply: RowReply) -> dict[str, Any]:
    """Gives the fields of a JSON reply. A very long result's address stands for its lists."""
    fields, rows, keep = reply.fields, reply.rows, reply.keep
    if isinstance(rows, PagedResults):
        if rows.total > paged.IN_REPLY:
            note = f"The {rows.total:,} rows' results are at `result_url`, by page or as text/csv."
            return with_notes(fields, note) | {"result_url": rows.url}
        rows = rows.slice(0, rows.total)
    if keep:
        fields = with_notes(fields, _KEEP_NOTE)
    if rows is None:
        return fields
    reserve_results(rows)
    return fields | rows.as_json()


def with_labels(call: Call, body: Schema) -> Schema:
    """Turns the labels or the scores on for a caller who wants CSV, which is nothing without."""
    flags = {output.flag: True for output in (LABELS, SCORES) if hasattr(body, output.flag)}
    return body.model_copy(update=flags) if call.prefers(CSV) else body


def page_reply(call: Call, model_id: str, rows: Rows, offset: int, limit: int | None) -> Answer:
    """Writes up to `limit` of a stored result's rows, from `offset` on."""
    start = min(offset, rows.total)
    stop = rows.total if limit is None else min(start + limit, rows.total)
    if call.prefers(CSV):
        return _csv(rows, start, stop, model_id, rows.notes)
    page = rows.slice(start, stop)
    reserve_results(page, "Ask for a page at a time, with `offset` and `limit`.")
    return {"model_id": model_id, "offset": offset, "total": rows.total} | page.as_json()


class CsvStream(StreamingResponse):
    """Streams a paged result. A job keeps only the headers, whose `Content-Location` leads here."""

    def __init__(self, rows: PagedResults, start: int, stop: int, notes: Sequence[Note]) -> None:
        head = csv_reply(rows.slice(0, 0).as_csv(), rows.model_id, notes)
        del head.headers["content-length"]
        head.headers["content-location"] = rows.url

        def blocks() -> Iterator[bytes]:
            unmarked = rows.manifest.ascii or bytes(head.body).startswith(codecs.BOM_UTF8)
            yield (b"" if unmarked else codecs.BOM_UTF8) + head.body
            for page in rows.pages(start, stop):
                lines = csv_lines([values for _, values in page.as_csv()])
                yield from (f"{block}\n".encode() for block in lines)

        super().__init__(blocks(), headers=head.headers, media_type=CSV)
        self.body = b""  # only now, or it would be announced as the length


def _csv(rows: Rows, start: int, stop: int, model_id: str | None, notes: Sequence[Note]) -> Answer:
    if isinstance(rows, PagedResults):
        return CsvStream(rows, start, stop, notes)
    page = rows.slice(start, stop)
    reserve_results(page, inputs=True)
    return csv_reply(page.as_csv(), model_id, notes)
