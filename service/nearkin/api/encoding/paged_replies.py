"""Replies about the rows of a large dataset, which are read from the store a part at a time."""

import codecs
from collections.abc import Iterator

from starlette.responses import StreamingResponse

from nearkin.api.computing import Answer, Call
from nearkin.api.encoding.csv_reply import csv_lines, csv_reply
from nearkin.api.encoding.row_replies import CSV, columns_of, row_reply
from nearkin.models.results import Result
from nearkin.services.engine.paged import Paged


class CsvStream(StreamingResponse):
    """A job keeps only its headers, among which `Content-Location` leads back to the rows."""

    def __init__(self, paged: Paged, offset: int = 0, limit: int | None = None) -> None:
        assert paged.cover.example
        layout = columns_of(paged.cover.example)
        head = csv_reply([(name, []) for name, _ in layout], paged.model_id, paged.reply["notes"])
        del head.headers["content-length"]
        head.headers["content-location"] = paged.url

        def blocks() -> Iterator[bytes]:
            unmarked = paged.cover.ascii or bytes(head.body).startswith(codecs.BOM_UTF8)
            yield (b"" if unmarked else codecs.BOM_UTF8) + head.body
            for sheet in paged.sheets(offset, limit):
                columns = [values for _, values in columns_of(sheet)]
                # Rows that were all dropped show no probabilities or neighbours.
                columns += [[None] * len(columns[0])] * (len(layout) - len(columns))
                yield from (f"{block}\n".encode() for block in csv_lines(columns))

        super().__init__(blocks(), headers=head.headers)
        self.body = b""  # only now, or it would be announced as the length


def rows_reply(call: Call, rows: Result | Paged) -> Answer:
    """To a fit or a prediction."""
    if isinstance(rows, Paged):
        return CsvStream(rows) if call.prefers(CSV) else row_reply(call, rows.as_json())
    return row_reply(call, rows)


def page_reply(call: Call, paged: Paged, offset: int, limit: int | None) -> Answer:
    return CsvStream(paged, offset, limit) if call.prefers(CSV) else paged.page(offset, limit)
