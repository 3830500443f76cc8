"""However a filter's rows are reached, on its first use or a later one, the neighbours agree."""

import numpy as np
import pytest

from nearkin.filters import search
from nearkin.filters.columns import Columns
from nearkin.filters.conditions import conditions_on
from nearkin.filters.filter import Filter, Queries
from nearkin.filters.search import FilteredIndex
from nearkin.preprocessing.attributes import Attribute
from nearkin.preprocessing.row_map import RowMap
from nearkin.search.index import NO_ROW, Index
from nearkin.search.metrics import Metric
from nearkin.tables.column import Column

RNG = np.random.default_rng(0)
ROWS, LUCK = RNG.random((40_000, 2)), RNG.random(40_000)
CELLS = {"luck": LUCK, "east": ROWS[:, 0].copy()}  # rows that pass by `east` lie together


@pytest.mark.parametrize("among", [None, RNG.random(40_000) < 0.8])
@pytest.mark.parametrize("name", CELLS)
def test_each_use_gives_the_nearest_rows_that_pass(name, among, monkeypatch):
    monkeypatch.setattr(search, "_SPARE_BYTES", 0)  # so that filters are forgotten, too
    columns = {name: Column("number", CELLS[name])}
    index = FilteredIndex(
        Index(ROWS, Metric()), Columns(RowMap(len(ROWS)), None, columns, None), among
    )
    for share in (0.00005, 0.01, 0.2, 0.5, 0.9) * 2:
        conditions = tuple(conditions_on(name, Attribute("number"), {"lt": share}))
        rows = np.flatnonzero((CELLS[name] < share) & (True if among is None else among))
        for count, radius in ((1, np.inf), (2, 0.004), (20, np.inf)):
            queries = RNG.random((count, 2))
            filter = Filter(f"{share} {radius}", (), conditions, radius)
            found = index.nearest(Queries(queries), 4, filter).neighbours.indices
            for indices, distances in zip(
                found, Metric().between(queries, ROWS[rows]), strict=True
            ):
                nearest = [rows[at] for at in distances.argsort()[:4] if distances[at] <= radius]
                assert indices.tolist() == nearest + [NO_ROW] * (4 - len(nearest))
