import numpy as np
import pytest

from nearkin.base.contract import Target, Training
from nearkin.search.metrics import Metric
from nearkin.selection.copies import find_copies
from tests.helpers import post


def doubled(seed, signal):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(100, 2)).round(2)
    target = (signal * rows[:, 0] + rng.normal(size=100) > 0).astype(int)
    order = rng.permutation(200) % 100
    return {"data": rows[order].tolist(), "target": target[order].tolist()}, order


def test_copies_across_folds_are_counted_unless_groups_keep_them_together(client):
    table, records = doubled(0, 0)
    reply = post(client, "/evaluate", cv=5, n_neighbors=1, return_folds=True, **table)
    folds = np.array(reply["folds"])
    split = sum(2 * (np.ptp(folds[records == record]) > 0) for record in range(100))
    assert f"{split} of the 200 rows" in reply["notes"][0]

    reply = post(client, "/evaluate", cv=5, n_neighbors=1, groups=records.tolist(), **table)
    assert reply["scores"]["accuracy"] < 0.6
    assert [note[:8] for note in reply["notes"]] == ["Accuracy"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("signal", [0, 1])
def test_copies_do_not_drive_the_choice_to_one_neighbour(client, seed, signal):
    table, _ = doubled(seed, signal)
    assert post(client, "/knn/fit", n_neighbors="auto", **table)["params"]["n_neighbors"] > 1
    for cv in (10, "loo"):
        reply = post(client, "/knn/tune", cv=cv, **table)
        assert reply["best"]["n_neighbors"] > 1
        assert reply["curve"][0]["score"] < 0.8
        assert "100 rows repeating" in reply["notes"][0]


def test_equal_rows_of_a_coarse_table_are_no_copies():
    rng = np.random.default_rng(0)
    bits, products = rng.integers(2, size=(400, 3)), rng.normal(size=(20, 4))
    parity, sales = bits.sum(axis=1) % 2, rng.normal(size=400)
    for rows, target in ((bits, parity), (products[rng.integers(20, size=400)], sales)):
        training = Training(rows * 1.0, Metric("euclidean"), None, Target(target * 1.0))
        assert find_copies(training) is None
