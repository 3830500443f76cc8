"""A request's filter, checked against the columns that a model has kept."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import orjson

from nearkin.arrays import Flags, Ints, Matrix
from nearkin.base.contract import Options, Target
from nearkin.base.filter_fields import FilterFields
from nearkin.errors import InvalidInput
from nearkin.filters.conditions import Condition, conditions_on
from nearkin.filters.keys import Keys
from nearkin.messages import CountNote, Note, listing
from nearkin.preprocessing.attributes import Attribute
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.runtime.memory import reserve
from nearkin.search.index import NO_ROW, Neighbours
from nearkin.tables.table import Table

ID = Attribute("id")
_WHERE_BYTES = 64  # for each byte of its JSON, once its values are objects


class Queries(NamedTuple):
    """Holds prepared queries, with the cells that a filter compares to the training rows'."""

    rows: Matrix
    matched: tuple[Keys, ...] = ()
    ids: Keys | None = None

    def part(self, rows: Ints | slice) -> "Queries":
        """Gives some of the queries."""
        matched = tuple(keys.take(rows) for keys in self.matched)
        return Queries(self.rows[rows], matched, self.ids and self.ids.take(rows))


@dataclass(frozen=True)
class Filter:
    """Says which training rows may be neighbours. Filters that split the rows alike are equal."""

    where: str = "{}"  # as JSON
    match: tuple[tuple[str, Attribute], ...] = ()
    conditions: tuple[Condition, ...] = field(default=(), compare=False)
    radius: float = field(default=math.inf, compare=False)
    exclude_self: bool = field(default=False, compare=False)

    @staticmethod
    def of(
        options: Options, preparation: Preparation, target: Target | None, has_ids: bool
    ) -> "Filter | None":
        """Reads a prediction's options, in which `where` is JSON. Gives None if none filters."""
        if options.keys().isdisjoint(FilterFields.model_fields):
            return None
        if options.get("exclude_self") and not has_ids:
            raise InvalidInput("`exclude_self` needs a model with ids. Fit one with `ids`.")
        kept = {preparation.id_name: ID} if has_ids else {}
        if target:
            kept[preparation.roles.get("target", "target")] = _attribute_of(target)
        kept |= preparation.attributes
        where, conditions = options.get("where", "{}"), list[Condition]()
        reserve(_WHERE_BYTES * len(where), "The filter", "Send fewer values in `where`.")
        for sent, condition in orjson.loads(where).items():
            for name in _require(kept, [sent], "where"):
                conditions += conditions_on(name, kept[name], condition)
        names = _require(kept, options.get("match", ()), "match")
        match = tuple((name, kept[name]) for name in names)
        radius, exclude_self = options.get("radius", math.inf), "exclude_self" in options
        return Filter(where, match, tuple(conditions), radius, exclude_self)

    @property
    def narrows(self) -> bool:
        """Tells whether it can rule out more rows than a query's own."""
        return bool(self.conditions or self.match) or self.radius < math.inf

    def queries(self, prepared: Prepared) -> Queries:
        """Reads from the caller's rows what `match` and `exclude_self` need."""
        row_map = prepared.row_map
        matched = (
            Keys.of(name, prepared.column(name, "`match`"), attribute, row_map)
            for name, attribute in self.match
        )
        ids = None
        if self.exclude_self:
            if prepared.ids is None:
                raise InvalidInput(
                    "`exclude_self` needs each query's id. Send the model's id column among the "
                    "query's columns or, to a stored model, `ids`."
                )
            ids = Keys.of("", prepared.ids, ID, row_map)
        return Queries(prepared.rows, tuple(matched), ids)

    def notes(self, found: Neighbours, seen: Sequence[Flags]) -> tuple[Note, ...]:
        """Words what a search has met. `seen` flags each condition's values that some row has."""
        notes: list[Note] = []
        for condition, flags in zip(self.conditions, seen, strict=False):
            notes += condition.notes(flags)
        if alone := int(np.count_nonzero(found.indices[:, 0] == NO_ROW)):
            within = " within `radius`" if self.radius < math.inf else ""
            cause = f"of the query, as no training row{within} passes the filter."
            notes.append(CountNote("Found no neighbour for", alone, "row", cause))
        return tuple(notes)


def _attribute_of(target: Target) -> Attribute:
    first = target.classes[0] if target.classes else 0
    if isinstance(first, str | bool):
        return Attribute("category" if isinstance(first, str) else "boolean")
    return Attribute("number")


def _require(kept: Mapping[str, Attribute], names: Sequence[str], field: str) -> list[str]:
    """Finds these columns among those kept, by the rules for any table's."""
    if not names:
        return []
    try:
        return Table(np.empty((0, len(kept))), tuple(kept)).expand(names, field)
    except InvalidInput as error:
        if error.code != "unknown_column":
            raise
        raise InvalidInput(
            f"`{field}` names {listing(names)}, but the model has kept "
            f"{f'only {listing(list(kept))}' if kept else 'no column'}. "
            "A fit keeps the columns that its `attributes` names.",
            code=error.code,
        ) from None
