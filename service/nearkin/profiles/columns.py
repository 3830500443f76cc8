"""Picks the columns that can describe a cluster, and contrasts each in the way of its type."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, widened
from nearkin.lazy import lazy
from nearkin.preprocessing.column_types import Survey, id_column, infer_types
from nearkin.preprocessing.dates import are_plain_iso, day_orders
from nearkin.preprocessing.encoders import BLANK, Date, category_key, days_of, distinct_values
from nearkin.preprocessing.fields import ColumnType
from nearkin.preprocessing.preparation import Preparation
from nearkin.profiles.amounts import Amounts, Sums
from nearkin.profiles.categories import Categories
from nearkin.profiles.contrast import Contrast, Evidence, Shares
from nearkin.profiles.membership import Membership, ratio
from nearkin.profiles.words import LONGEST, Words
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.threads import map_items, thread_count
from nearkin.tables.names import is_identifier_name
from nearkin.tables.table import Table

_NUMBERED = re.compile(r"(.*?)(\d+)\]?", re.DOTALL)
_EMBEDDING = 32  # columns of fractions with one name and a number each, which mean nothing alone
_WIDE, _SHORTLIST = 200, 12  # beyond so many numbers, each cluster's farthest few are looked at
_SENTENCE = 4  # words, from which a category's many values are read as text
_MOST_DATES = 50_000  # that are parsed one by one; of more, only the sample's are
_FARTHEST_DAY = 700_000  # from 1970; a date beyond that, such as 9999-12-31, stands for a blank
_ROW_BYTES = 64  # while one column is read


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of a table whose rows are in clusters."""

    table: Table
    members: Membership
    preparation: Preparation
    skipped: Collection[str]  # such as the ids and the weights
    ambiguous: list[str] = field(default_factory=list)  # the dates that `contrasts` could not read

    @lazy
    def features(self) -> dict[str, str]:
        """Gives the model's name for each of the table's columns that is a feature."""
        features = self.preparation.features
        return dict(zip(features.match(self.table), features.sources, strict=True))

    @lazy
    def types(self) -> dict[str, ColumnType]:
        """Gives each column's type: a feature's as at the fit, and any other's as it seems."""
        table, stated = self.table, self.preparation.choices.get("column_types") or {}
        known = {name: type for name, type in stated.items() if table.find(name)}
        types = infer_types(self._survey, known)
        for name, own in self.features.items():
            if encoder := self.preparation.features.encoders.get(own):
                is_text = types[name] == "text" and encoder.type == "category"
                types[name] = "text" if is_text else encoder.type
            elif types[name] != "vector":
                types[name] = "number"
        return types

    @lazy
    def id_column(self) -> str | None:
        """Gives the first column that names the rows."""
        return id_column(self.table, self.types)

    def by_preference(self) -> tuple[list[str], list[str]]:
        """Gives the columns that mean something to a reader, and the codes and coordinates."""
        table, types = self.table, self.types
        numbered = [m for name in table.slots if (m := _NUMBERED.fullmatch(name))]
        # Coordinates are counted from the start, unlike years or wavelengths.
        counted = {m[1] for m in numbered if len(m[2].lstrip("0")) <= 1}
        stems = {m[0]: m[1] for m in numbered if m[1] in counted}
        widths, fractions = Counter(stems.values()), np.sum(table.numbers[:16] % 1 > 0, axis=0)
        embeddings = {
            stem
            for name, stem in stems.items()
            if widths[stem] >= _EMBEDDING and fractions[table.slots[name]]
        }
        meaningful: list[str] = []
        opaque: list[str] = []
        for name, type in types.items():
            if type != "id" and name not in self.skipped:
                is_code = type == "category" and is_identifier_name(name)
                is_coordinate = type == "vector" or stems.get(name) in embeddings
                (opaque if is_code or is_coordinate else meaningful).append(name)
        return meaningful, opaque

    def contrasts(self, names: Sequence[str]) -> list[Contrast]:
        """Contrasts these columns, and gives those that mark any cluster."""
        count, sample, table = len(names), self.members.sample, self.table
        names = self._shortlisted(names)
        reserve(len(names) * 8 * (2 * len(sample.groups) + 8 * sample.count), "The profile")

        def evidence(name: str) -> Evidence:
            is_feature = name in self.features
            return Evidence(count if is_feature else count * sample.count, is_feature)

        texts = [name for name in names if self._is_text(name)]
        found: list[Contrast] = [
            Words(name, self.texts(name, sample.rows), sample, evidence(name)) for name in texts
        ]
        with scratch():
            reserve(_ROW_BYTES * len(table) * min(thread_count(), len(table.texts)), "The profile")
            others = (name for name in names if name not in texts)
            found += chain(*map_items(lambda name: self._contrast(name, evidence(name)), others))
        return [contrast for contrast in found if contrast.strengths.any()]

    def texts(self, name: str, rows: Ints | None) -> list[str]:
        """Gives the start of the text in these rows, and an empty one for a blank."""
        column = self.table.column(name, rows)
        cells = zip(column.tolist(), column.blank().tolist(), strict=True)
        return ["" if blank else str(cell)[:LONGEST] for cell, blank in cells]

    @lazy
    def _survey(self) -> Survey:
        return Survey(self.table)

    @lazy
    def _sums(self) -> tuple[Matrix, Matrix]:
        reserve(32 * self.members.count * len(self.table.slots), "The profile")
        return self.members.column_sums(self.table.numbers, self.table.complete)

    def _shortlisted(self, names: Sequence[str]) -> Sequence[str]:
        """Keeps, of very many numbers, those in which some cluster's mean is farthest out."""
        slots = self.table.slots
        sums, weights = self._sums
        numbers = [n for n in names if n in slots and self.types[n] in ("number", "vector")]
        if len(numbers) <= _WIDE:
            return names
        at, statistics = [slots[name] for name in numbers], self.table.statistics
        with scratch(), np.errstate(all="ignore"):
            reserve(40 * len(sums) * len(at), "The profile")
            overall = sums.sum(axis=0) / weights.sum(axis=0)
            gaps = ratio(np.abs(sums / weights - overall), statistics.deviation)[:, at]
            farthest = np.argpartition(-np.nan_to_num(gaps), _SHORTLIST)[:, :_SHORTLIST]
        dropped = set(numbers) - {numbers[index] for index in np.unique(farthest).tolist()}
        return [name for name in names if name not in dropped]

    def _contrast(self, name: str, evidence: Evidence) -> list[Contrast]:
        table, type, sample = self.table, self.types[name], self.members.sample
        if type == "category":
            return self._categories(name, evidence)
        if type == "date":
            return self._dates(name, evidence)
        if (slot := table.slots.get(name)) is None:  # numbers with words among them
            return []
        sums = Sums(*(each[:, slot] for each in self._sums))
        return self._amounts(name, sums, widened(table.numbers[sample.rows, slot]), evidence)

    def _amounts(self, name: str, sums: Sums, values: Floats, evidence: Evidence) -> list[Contrast]:
        """Contrasts the sampled `values` of a column, and how often it is blank."""
        members, sample, blank = self.members, self.members.sample, np.isnan(values)
        found: list[Contrast] = []
        if not blank.all() and np.nanmin(values) < np.nanmax(values):
            found.append(Amounts(name, self.types[name], sums, sample, values, evidence))
        if blank.any():
            weights = np.maximum(members.totals - sums.weights, 0)
            shares = Shares.of(members, np.arange(members.count), weights, 1, evidence)
            codes = np.where(blank[sample.probe], 0, 1)
            found.append(Categories(name, [BLANK], shares, codes))
        return found

    def _categories(self, name: str, evidence: Evidence) -> list[Contrast]:
        """Contrasts a category, whose values are the same in any letter case, as in a fit."""
        codes, spellings = distinct_values(self.table.column(name))
        first: dict[str, tuple[int, str]] = {}
        merged = [
            first.setdefault(category_key(v), (len(first), v))[0] for v in [*spellings, BLANK]
        ]
        codes, members, sample = np.array(merged)[codes], self.members, self.members.sample
        shares = Shares.tally(members, slice(None), codes, len(first), evidence)
        values = [spelling for _, spelling in first.values()]
        return [Categories(name, values, shares, codes[sample.rows][sample.probe])]

    def _dates(self, name: str, evidence: Evidence) -> list[Contrast]:
        """Contrasts dates, unless nothing tells whether their day or their month is first."""
        encoder = self.preparation.features.encoders.get(self.features.get(name, ""))
        day_first = self.preparation.choices.get("day_first")
        if isinstance(encoder, Date):
            day_first = encoder.day_first
        elif day_first is None:
            if len(orders := day_orders(self._survey.filled(name).spellings())) > 1:
                self.ambiguous.append(name)
                return []
            day_first = orders.pop()
        column, members = self.table.column(name), self.members
        pool, sampled = column.strings, members.sample.rows
        if pool and len(pool.sizes) > _MOST_DATES and not are_plain_iso(pool):
            assert sampled is not None
            column, members, sampled = column.excerpt(sampled), members.sample, None
        days = days_of(column, day_first)
        days[np.abs(days) > _FARTHEST_DAY] = np.nan
        sums = Sums(*(each[:, 0] for each in members.column_sums(days[:, None], False)))
        return self._amounts(name, sums, days if sampled is None else days[sampled], evidence)

    def _is_text(self, name: str) -> bool:
        """Tells whether a column is text, as it is too if it repeats many whole sentences."""
        if self.types[name] != "category":
            return self.types[name] == "text"
        rows = self.members.sample.rows
        assert rows is not None
        values = set(self.texts(name, rows[:: 1 + len(rows) // 200]))
        return len(values) > 20 and sum(len(v.split()) for v in values) >= _SENTENCE * len(values)
