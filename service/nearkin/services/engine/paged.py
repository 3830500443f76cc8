"""Results that workers make part by part. Long ones stay in the store, to be read by page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import orjson

from nearkin.errors import Conflict, InvalidInput, NearkinError, NotFound
from nearkin.execution.dask.preparation import merged_notes
from nearkin.execution.dask.source import Piece, Source
from nearkin.models.results import NUMBER_BYTES, Result
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.memory import reserve
from nearkin.store import Damaged, Store
from nearkin.tables.column import Column, join_columns

LABELS = "labels"  # the id of the result that holds a fit's labels
IN_REPLY = 1_000_000  # rows; for more, a JSON reply has `result_url` in place of its lists

_FOR_ALL_ROWS = ("model_id", "classes", "notes")
_READ = 12  # the memory for a sheet's rows in a reply, as a multiple of their file

Make = Callable[[Store, Piece], Result]
# Calls a function of the store and a piece on every piece, wherever that is best done.
Runner = Callable[[Callable[[Store, Piece], Any]], list[Any]]


@dataclass(frozen=True)
class Cover:
    sizes: tuple[int, ...] = ()  # each sheet's rows; none until all sheets are written
    notes: tuple[str, ...] = ()
    ascii: bool = True
    text_ids: bool = False
    example: Result | None = None  # a row that has every column


class Paged(NamedTuple):
    store: Store
    model_id: str
    result_id: str
    cover: Cover
    reply: dict[str, Any]  # the fields that are not lists of rows

    @classmethod
    def open(cls, store: Store, model_id: str, result_id: str) -> "Paged":
        try:
            cover = store.results.get(model_id, result_id, Cover)
        except NotFound as error:
            raise NotFound(f"{error.detail} The same request makes it again.") from None
        if not cover.sizes:
            raise Conflict(
                "The result is still being written, or its writer has stopped. The same request "
                "completes it.",
                code="not_finished",
            )
        return cls(store, model_id, result_id, cover, {"model_id": model_id, "notes": cover.notes})

    @classmethod
    def at(cls, store: Store, url: str) -> "Paged":
        _, _, model_id, *_, result_id = url.split("/")
        return cls.open(store, model_id, result_id)

    @classmethod
    def obtain(
        cls, store: Store, model_id: str, result_id: str, make: Make, run: Runner
    ) -> "Paged":
        """The stored result, written first if need be. A failure leaves nothing of it behind."""
        with one_at_a_time(f"{model_id}.{result_id}"):
            with suppress(NotFound, Conflict):
                return cls.open(store, model_id, result_id)
            try:
                store.results.put(model_id, result_id, Cover())
                covers = run(partial(_write, make, model_id, result_id))
                store.results.put(model_id, result_id, _bound(covers))
            except BaseException:
                with suppress(NearkinError):
                    store.results.delete(model_id, result_id)
                raise
            return cls.open(store, model_id, result_id)

    @property
    def url(self) -> str:
        name = LABELS if self.result_id == LABELS else f"results/{self.result_id}"
        return f"/models/{self.model_id}/{name}"

    def as_json(self) -> Result:
        """The reply to the request that made it."""
        if (total := sum(self.cover.sizes)) <= IN_REPLY:
            rows = self._joined(0, total)
            return rows._replace(reply=rows.reply | self.reply)
        note = f"The {total:,} rows' results are at `result_url`, by page or as text/csv."
        added = {"result_url": self.url, "notes": (*self.reply["notes"], note)}
        return Result(self.reply | added, {}, "")

    def page(self, offset: int, limit: int | None) -> dict[str, Any]:
        fields = self._joined(offset, limit).reply
        del fields["notes"]
        return {
            "model_id": self.model_id,
            "offset": offset,
            "total": sum(self.cover.sizes),
        } | fields

    def sheets(self, offset: int = 0, limit: int | None = None) -> Iterator[Result]:
        """These rows, a part at a time."""
        for number, rows in self._spans(offset, limit):
            try:
                yield cut(
                    self.store.results.get(self.model_id, self.result_id, Result, number), rows
                )
            except (Damaged, NotFound):
                self.store.results.delete(self.model_id, self.result_id)
                raise Damaged("The result is damaged. The same request makes it again.") from None

    def _joined(self, offset: int, limit: int | None) -> Result:
        size = 0.0
        for number, rows in self._spans(offset, limit):
            share = (rows.stop - rows.start) / self.cover.sizes[number]
            size += share * self.store.results.size(self.model_id, self.result_id, number)
        advice = "Ask for a page at a time, with `offset` and `limit`, or for text/csv."
        reserve(int(_READ * size), "The reply", advice)
        assert self.cover.example
        sheets = list(self.sheets(offset, limit)) or [cut(self.cover.example, slice(0))]
        return joined(sheets, self.cover.text_ids)

    def _spans(self, offset: int, limit: int | None) -> Iterator[tuple[int, slice]]:
        sizes = self.cover.sizes
        end = sum(sizes) if limit is None else offset + limit
        for number, (size, stop) in enumerate(zip(sizes, accumulate(sizes), strict=True)):
            low, high = max(offset - stop + size, 0), min(end - stop + size, size)
            if low < high:
                yield number, slice(low, high)


def unstored(source: Source, make: Make, run: Runner, further: int = 0) -> Result:
    """A result that goes straight into the reply, with so many `further` values a row."""
    require_short(source)
    reserve(len(source) * (3 + further) * NUMBER_BYTES, "The reply")
    results = run(make)
    return joined(results, any(map(_has_text_ids, results)))


def require_short(source: Source) -> None:
    if len(source) > IN_REPLY:
        raise InvalidInput(
            f"The results for over {IN_REPLY:,} rows are kept in the store, with their model. "
            'Leave `"store": false` out, or for a fit send `"return_labels": false`.'
        )


def cut(result: Result, rows: slice) -> Result:
    def of(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: value if _is_shared(name, value) else one(value) for name, value in fields.items()
        }

    def one(value: Any) -> Any:
        return of(value) if isinstance(value, dict) else value[rows].copy()

    echoed = {name: column.excerpt(rows) for name, column in result.echoed.items()}
    return Result(of(result.reply), echoed, result.id_name)


def joined(results: Sequence[Result], text_ids: bool) -> Result:
    replies, first = [result.reply for result in results], results[0]
    notes = merged_notes(chain.from_iterable(reply["notes"] for reply in replies))
    echoed = {name: join_columns([r.echoed[name] for r in results]) for name in first.echoed}
    reply = _join(replies) | {"notes": notes}
    if text_ids:  # one part's 0999 is text, and so the next part's 1000 must be
        reply["ids"] = [None if id is None else str(id) for id in reply["ids"]]
    return Result(reply, echoed, first.id_name)


def _has_text_ids(result: Result) -> bool:
    return set(map(type, result.reply.get("ids", ()))) - {type(None)} == {str}


def _join(values: list[Any]) -> Any:
    if isinstance(first := values[0], dict):
        return {
            name: value if _is_shared(name, value) else _join([each[name] for each in values])
            for name, value in first.items()
        }
    if all(isinstance(value, np.ndarray) for value in values):
        return np.concatenate(values)
    return [row for v in values for row in (v.tolist() if isinstance(v, np.ndarray) else v)]


def _is_shared(name: str, value: object) -> bool:
    return name in _FOR_ALL_ROWS or value is None


def _write(make: Make, model_id: str, result_id: str, store: Store, piece: Piece) -> Cover:
    result = make(store, piece)
    store.results.put(model_id, result_id, result, piece.number)
    reply = result.reply
    rows = reply["neighbors"]["indices"] if "neighbors" in reply else reply.get("predictions")
    rows = reply["labels"] if rows is None else rows
    full = next((row for row, value in enumerate(rows) if value is not None), 0)
    texts = [reply.get("ids"), reply.get("neighbors", {}).get("ids"), reply.get("predictions")]
    plain = all(map(_is_ascii, [*texts, *result.echoed.values()]))
    example = cut(result, slice(full, full + 1))
    return Cover((len(rows),), tuple(reply["notes"]), plain, _has_text_ids(result), example)


def _is_ascii(values: Any) -> bool:
    if isinstance(values, Column):
        return values.strings is None or "".join(values.strings.tolist()).isascii()
    if isinstance(values, np.ndarray):
        return values.dtype != object or _is_ascii(values.tolist())
    return orjson.dumps(values).isascii()


def _bound(covers: list[Cover]) -> Cover:
    def has_all_columns(cover: Cover) -> bool:
        assert cover.example
        reply = cover.example.reply
        lists = reply.get("probabilities", ()), reply.get("neighbors", {}).get("indices", ())
        return all(row is not None for row in chain(*lists))

    return replace(
        max(covers, key=has_all_columns),
        sizes=tuple(cover.sizes[0] for cover in covers),
        notes=tuple(merged_notes(chain.from_iterable(cover.notes for cover in covers))),
        text_ids=any(cover.text_ids for cover in covers),
        ascii=all(cover.ascii for cover in covers),
    )
