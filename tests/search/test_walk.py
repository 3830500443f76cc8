"""A walk pauses between dear packets, so that it can be cancelled, and then goes on."""

import numpy as np
import pytest

from nearkin.runtime import threads
from nearkin.search import walk
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.within import components, count_within
from tests.hard_tables import table

SEARCHES = {
    "nearest": lambda index: index.nearest(index.rows, 3).indices,
    "count": lambda index: count_within(index, 4.2, len(index.rows)),
    "components": lambda index: components(index, 3.0, np.ones(len(index.rows), bool)),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_one_long_chunk_pauses_and_gives_the_same_result(name, monkeypatch):
    monkeypatch.setattr(threads, "_threads", 1)
    index, pauses = Index(table("normal", 4000, 20, 0), Metric()), []
    expected = SEARCHES[name](index)
    monkeypatch.setattr(walk, "run_paced", lambda work, total, report: work(0, total))
    monkeypatch.setattr(walk, "checkpoint", lambda: pauses.append(1))
    assert np.array_equal(SEARCHES[name](index), expected)
    assert pauses
