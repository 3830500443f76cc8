"""A scan, a mask and a subset's own tree all find what a plain search of the subset finds."""

import numpy as np
import pytest

from nearkin.search.index import NO_ROW, Index
from nearkin.search.metrics import Metric
from nearkin.search.subsets import Subsets

RNG = np.random.default_rng(0)
TABLES = {
    "narrow": RNG.normal(size=(20_000, 3)),
    "copies": RNG.integers(1, 6, size=(20_000, 3)).astype(float),
    "wide": RNG.normal(size=(6000, 80)),
}


def check(found, index, queries, passing, radius):
    """`passing` flags the rows of each query."""
    table = index.sketcher.metric.between(queries, index.rows)
    for indices, distances, all_distances, flags in zip(*found, table, passing, strict=True):
        rows = np.flatnonzero(flags & (all_distances <= radius))
        rows = rows[np.argsort(all_distances[rows], kind="stable")[: len(indices)]]
        assert indices.tolist() == [*rows, *[NO_ROW] * (len(indices) - len(rows))]
        assert distances[: len(rows)].tolist() == all_distances[rows].tolist()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("table", TABLES)
def test_one_subset_is_searched_alike_however_large_and_however_often(table, metric):
    rows, rng = TABLES[table], np.random.default_rng(1)
    index, queries = Index(rows, Metric(metric)), rows[:8]
    radius = float(np.median(index.nearest(queries, 50).distances[:, -1]))
    for share in (0, 0.0003, 0.05, 0.3, 0.9, 1):
        chosen = rng.random(len(rows)) < share
        subsets = Subsets(index, np.flatnonzero(chosen), np.array([chosen.sum()]))
        for reach in (np.inf, radius):
            check(index.nearest(queries, 7, reach, chosen), index, queries, [chosen] * 8, reach)
            check(
                subsets.nearest(queries, 7, reach, np.zeros(8, int)),
                index,
                queries,
                [chosen] * 8,
                reach,
            )
            subsets.nearest(
                rows[:300], 1, 0.0, np.zeros(300, int)
            )  # enough queries for a tree of its own


@pytest.mark.parametrize("table", TABLES)
def test_each_query_is_searched_in_its_own_group(table):
    rows, rng = TABLES[table], np.random.default_rng(2)
    index, chosen = Index(rows, Metric()), rng.random(len(rows)) < 0.9
    groups = np.minimum(rng.zipf(1.5, len(rows)), 400) - 1  # a few large, and many tiny
    members = np.flatnonzero(chosen)[np.argsort(groups[chosen], kind="stable")]
    subsets = Subsets(index, members, np.bincount(groups[chosen], minlength=400))
    for count in (0, 1, 12, 400, 12):
        queries, own = rows[:count], np.where(np.arange(count) % 9 == 5, -1, groups[:count])
        passing = chosen & (groups == own[:, None])
        check(subsets.nearest(queries, 5, np.inf, own), index, queries, passing, np.inf)
