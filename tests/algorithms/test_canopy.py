import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from nearkin.algorithms import canopy
from nearkin.base.contract import Training
from nearkin.search.cover import cover
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from tests.algorithms.helpers import fit_with_defaults
from tests.hard_tables import METRICS, table, tables


def literal_canopies(every, t1, t2):
    listed, canopies = np.arange(len(every)), []
    while len(listed):
        gaps = every[listed[0], listed]
        canopies.append(listed[gaps <= t1].tolist())
        listed = listed[gaps > t2]
    return canopies


@pytest.mark.parametrize("name", METRICS)
@given(data=st.data(), ranks=st.sampled_from([(0, 0), (9, 2), (60, 60), (200, 20)]))
def test_the_cover_follows_the_literal_steps(name, data, ranks):
    rows, metric = data.draw(tables(name, rows=(1, 7, 65, 300, 1030), columns=(1, 3, 9)))
    every = metric.between(rows, rows)
    t1, t2 = np.sort(every[0]).take(ranks, mode="clip").tolist()
    found = [
        sorted(ball)
        for batch in cover(Index(rows, metric), t1, t2)
        for ball in np.split(batch.members, np.cumsum(batch.sizes[:-1]))
    ]
    assert found == literal_canopies(every, t1, t2)


def test_a_centre_is_its_members_mean_and_a_label_the_nearest_centre():
    rows, params = table("normal", 400, 2, 0), canopy.Params(t1=1.5, t2=0.7, return_members=True)
    found = canopy.fit(Training(rows, Metric()), params)
    literal = literal_canopies(Metric().between(rows, rows), 1.5, 0.7)
    centres = np.array([rows[members].mean(axis=0) for members in literal])
    nearest = Metric().between(rows, centres).argmin(axis=1)
    np.testing.assert_allclose(found.centers[found.labels], centres[nearest], atol=1e-12)
    assert [found.details["members"][label].tolist() for label in found.labels] == [
        literal[position] for position in nearest
    ]


@pytest.mark.parametrize("rows", [300, 30_000])
def test_auto_thresholds_find_separate_blobs(rows):
    values, truth = make_blobs(rows, 4, centers=6, center_box=(-40, 40), random_state=3)
    found = fit_with_defaults(canopy.ALGORITHM, values)
    assert adjusted_rand_score(found.labels, truth) > 0.99


def test_under_hamming_a_centre_is_a_row_since_a_mean_would_match_none():
    rows = np.array([[0.0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, 1], [1, 1, 1, 0]])
    found = canopy.fit(Training(rows, Metric("hamming")), canopy.Params(t1=0.3, t2=0.3))
    assert found.centers.tolist() == [[0, 0, 0, 0], [1, 1, 1, 1]]


def test_auto_thresholds_do_not_settle_for_cutting_off_a_few_far_rows():
    values, truth = make_blobs([150, 150, 4], centers=[[0, 0], [8, 0], [4, 25]], random_state=0)
    found = fit_with_defaults(canopy.ALGORITHM, values)
    assert adjusted_rand_score(found.labels, truth) > 0.9
