"""Says why rows are odd, in the names and units of the caller's table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.arrays import Flags, IntMatrix, Ints, Matrix
from nearkin.base.outliers import Oddest
from nearkin.base.sampling import rough_middle
from nearkin.messages import counted, quote
from nearkin.preprocessing.column_types import Survey, id_column, infer_types
from nearkin.preprocessing.dates import format_date
from nearkin.preprocessing.encoders import BLANK, Date, count_values, days_of
from nearkin.preprocessing.features import Block
from nearkin.preprocessing.preparation import Prepared
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.search.embedding import embed
from nearkin.tables.column import Column

_MOST_NAMED = 3  # columns in a reason
_LEAST_PART = 0.25  # of the first column's part of the distance, for another to be named
_TELLING, _MOST_OF_IT = 0.1, 1 / 3  # shares of the distance that the named columns hold
_BATCH = 32


def odd_rows(prepared: Prepared, oddest: Oddest) -> list[dict[str, Any]]:
    """Gives the fields of an `OddRow` for each of the oddest rows."""
    numbers, width = prepared.row_map.renumber(oddest.rows), prepared.rows.shape[1]
    column = _own_ids(prepared) if prepared.ids is None else prepared.ids
    ids = [None] * len(numbers) if column is None else column.take(numbers).tolist()
    reasons: list[str] = []
    with scratch():
        reserve(32 * (len(oddest.peers) + _BATCH) * (width + _BATCH), "Wording the reasons")
        comparison = _Comparison(prepared, oddest)
        for start in range(0, len(numbers), _BATCH):
            checkpoint()
            reasons += comparison.reasons(range(len(numbers))[start : start + _BATCH])
    fields = zip(numbers.tolist(), ids, oddest.scores.tolist(), reasons, strict=True)
    return [dict(zip(("row", "id", "score", "reason"), row, strict=True)) for row in fields]


def _own_ids(prepared: Prepared) -> Column | None:
    """Finds the ids among the columns that do not count, when the request names none."""
    table = prepared.table
    if not (table.header and prepared.preparation.features.ignored):
        return None
    name = id_column(table, infer_types(Survey(table), {}))
    return table.column(name) if name else None


class _Comparison:
    """Compares odd rows with the peers that are most like them."""

    def __init__(self, prepared: Prepared, oddest: Oddest) -> None:
        self.prepared, self.metric, self.peers = prepared, oddest.metric, oddest.peers
        self.oddest = oddest
        self.count = min(oddest.n_similar, len(oddest.peers) - 1)
        self.features = prepared.preparation.features
        self.points = self._points(oddest.peers)
        self.origin = rough_middle(self.points)
        self.points -= self.origin
        self.squares = np.square(self.points)

    def reasons(self, ranks: range) -> Iterator[str]:
        """Words a reason for each of the oddest rows with these ranks."""
        if self.metric.name == "haversine" or self.features.of_type("vector").all():
            yield from map(self._by_distance, ranks)
            return
        rows = self.oddest.rows[ranks]
        points = self._points(rows) - self.origin
        similar = self._similar(rows, points, np.ones(points.shape, bool))
        blocks = list(self.features.blocks.values())
        starts = [block.span.start for block in blocks]
        parts = np.add.reduceat(self._parts(points, similar), starts, axis=1)
        ranked = np.argsort(-parts, axis=1, kind="stable")[:, :_MOST_NAMED]
        largest = np.take_along_axis(parts, ranked, axis=1)
        is_named = largest > _LEAST_PART * largest[:, :1]
        # The rows nearest to an age of 250 are the oldest, so look again without what is named.
        counting = np.ones(parts.shape, bool)
        np.put_along_axis(counting, ranked, ~is_named, axis=1)
        bare = ~counting.any(axis=1)
        counting[bare] = np.arange(len(blocks)) != ranked[bare, :1]
        if len(blocks) > 1:
            widths = np.diff([*starts, points.shape[1]])
            similar = self._similar(rows, points, counting.repeat(widths, axis=1))
        shares = (largest * is_named).sum(axis=1) / np.maximum(parts.sum(axis=1), 1e-300)
        for at, rank in enumerate(ranks):
            named = (blocks[position] for position in ranked[at, is_named[at]])
            clauses = [c for block in named if (c := self._clause(block, rows[at], similar[at]))]
            if not clauses or shares[at] < _TELLING:
                yield self._by_distance(rank)
                continue
            rest = ["smaller differences in many other columns"] if shares[at] < _MOST_OF_IT else []
            yield "; ".join([f"{clauses[0]} in similar rows", *clauses[1:], *rest]) + "."

    def _points(self, rows: Ints) -> Matrix:
        return embed(self.metric, self.prepared.rows[rows])

    def _similar(self, rows: Ints, points: Matrix, counting: Flags) -> IntMatrix:
        """Finds the positions of each row's nearest peers, in the columns that count for it."""
        squared = counting.astype(float) @ self.squares.T - 2 * (points * counting) @ self.points.T
        squared[rows[:, None] == self.peers] = np.inf
        nearest: IntMatrix = squared.argpartition(self.count - 1, axis=1)[:, : self.count]
        return nearest

    def _parts(self, points: Matrix, similar: IntMatrix) -> Matrix:
        """Splits the squared distance from each row to its peers' mean among the columns."""
        shares = np.zeros((len(points), len(self.peers)))
        np.put_along_axis(shares, similar, 1 / self.count, axis=1)
        gaps, whitening = points - shares @ self.points, self.metric.whitening
        parts: Matrix = gaps * (gaps if whitening is None else gaps @ whitening.T @ whitening)
        return parts

    def _clause(self, block: Block, row: int, similar: Ints) -> str:
        """Compares a row's cell with those of similar rows, or gives nothing if it is like them."""
        name, encoder, _ = block
        if encoder.type == "vector":
            return f"{name} unlike that"
        rows = self.prepared.row_map.renumber(np.append(row, self.peers[similar]))
        cells = self.prepared.table.column(name, rows)
        if encoder.type == "category":
            return _category_clause(name, cells)
        values = days_of(cells, encoder.day_first) if isinstance(encoder, Date) else cells.numbers
        assert values is not None
        own, known = values[0], np.sort(values[1:][~np.isnan(values[1:])])
        if np.isnan(own):
            shown = "blank"
        elif isinstance(encoder, Date):
            shown = format_date(own, encoder.with_time)
        else:
            shown = f"{own:.10g}" if own % 1 else f"{own:.16g}"
        if not len(known):
            return "" if np.isnan(own) else f"{name} {shown} against a blank"
        usual, spread = known[len(known) // 2], known[3 * len(known) // 4] - known[len(known) // 4]
        if isinstance(encoder, Date):
            about = format_date(usual, False)
        else:
            about = _rounded(usual, usual - own, 3 * spread or usual)
        return "" if own == usual else f"{name} {shown} against about {about}"

    def _by_distance(self, rank: int) -> str:
        """Says how far a row is from its nearest, for one whose single columns say nothing."""
        distances, usuals, count, others = self.oddest.mean_distances
        own, usual, names = distances[rank], usuals[rank], self.features.columns
        subject, unit = names[0] if len(names) == 1 else "The row as a whole", ""
        if self.metric.name == "haversine":
            row = self.prepared.row_map.renumber(self.oddest.rows[rank : rank + 1])
            cells = (self.prepared.table.column(name, row).tolist()[0] for name in names)
            subject = ", ".join(f"{name} {cell}" for name, cell in zip(names, cells, strict=True))
            own, usual, unit = own / 1000, usual / 1000, " km"
        far, near = (_rounded(each, each, own - usual) + unit for each in (own, usual))
        return (
            f"{subject} is on average {far} from the nearest {counted(count, 'row')}, "
            f"against {near} for {others}."
        )


def _category_clause(name: str, cells: Column) -> str:
    (own,), counts = count_values(cells.take(slice(1))), count_values(cells.take(slice(1, None)))
    (usual, most), total = counts.most_common(1)[0], counts.total()
    shown, other = ("blank" if value == BLANK else quote(value) for value in (own, usual))
    if own != usual and 2 * most > total:
        return f"{name} {shown} against mostly {other}"
    return f"{name} {shown}, which is rare" if 10 * counts[own] < total else ""


def _rounded(value: float, *sizes: float) -> str:
    """Writes a number as finely as the first two digits of the smallest size other than 0."""
    size = min((abs(each) for each in sizes if abs(each) > 0), default=1)
    return f"{round(value, 1 - int(np.floor(np.log10(size)))) + 0:.14g}"
