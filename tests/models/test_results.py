"""The table of per-row results, against plain lists."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearkin.messages import CountNote
from nearkin.models.results import ResultColumn, RowResults, concatenate
from nearkin.preprocessing.row_map import RowMap
from nearkin.tables.column import Column


def results(dropped):
    rows = np.flatnonzero(~np.array(dropped, bool))
    columns = (
        ResultColumn("labels", "label", rows * 10),
        ResultColumn("near.rows", "row", np.c_[rows, -rows]),
        ResultColumn("near.gaps", "gap", np.c_[rows / 2, rows / 4]),
    )
    ids = Column.of([f"r{row}" for row in range(len(dropped))])
    return RowResults(RowMap(len(dropped), rows), ids, "label", columns)


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.data())
def test_slices_are_those_of_the_lists_and_join_to_the_whole(dropped, data):
    whole = results(dropped)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(dropped)), max_size=4)))
    bounds = list(pairwise([0, *cuts, len(dropped)]))
    labels = [None if gone else 10 * row for row, gone in enumerate(dropped)]
    for start, stop in bounds:
        fields = whole.slice(start, stop).as_json()
        assert fields["labels"] == labels[start:stop]
        assert fields["ids"] == [f"r{row}" for row in range(start, stop)]
    joined = concatenate([whole.slice(*each).compacted() for each in bounds])
    assert joined.as_json() == whole.as_json()


def test_the_lists_of_one_object_take_turns_in_csv():
    columns = dict(results([True, False]).as_csv())
    assert list(columns) == ["input_label", "label", "row_1", "gap_1", "row_2", "gap_2"]
    assert (columns["row_2"], columns["gap_2"]) == ([None, -1], [None, 0.25])


def test_the_counts_in_notes_add_up():
    def noted(count):
        return results([False])._replace(notes=(CountNote("Lost", count, "row", "here."), "Same."))

    assert list(map(str, noted(1).notes)) == ["Lost 1 row here.", "Same."]
    joined = concatenate([noted(1), noted(999)])
    assert list(map(str, joined.notes)) == ["Lost 1,000 rows here.", "Same."]
