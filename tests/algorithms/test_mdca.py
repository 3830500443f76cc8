import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from nearkin.algorithms import mdca
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric
from tests.hard_tables import METRICS, tables
from tests.helpers import post, refusal


def fit(rows, metric=None, **params):
    return mdca.fit(Training(rows, metric or Metric()), mdca.Params(**params))


def by_the_book(distances, densities, threshold, radius, keep_noise):
    labels = np.full(len(distances), -1)
    for peak in np.argsort(-densities, kind="stable"):
        if labels[peak] >= 0 or densities[peak] < threshold:
            continue
        labels[peak] = peak
        for row in np.argsort(distances[peak], kind="stable"):
            if labels[row] < 0:
                if densities[row] < threshold or distances[peak, row] > radius:
                    break
                labels[row] = peak
    clustered = np.flatnonzero(labels >= 0)
    for row in clustered:
        touching = labels[clustered[distances[row, clustered] <= radius]]
        labels[np.isin(labels, touching)] = labels[row]
    for row in np.flatnonzero(labels < 0):
        nearest = clustered[distances[row, clustered].argmin()]
        if not keep_noise or distances[row, nearest] <= radius:
            labels[row] = labels[nearest]
    return labels


@given(
    data=st.data(),
    name=st.sampled_from(METRICS),
    count=st.sampled_from([1, 2, 5]),
    rank=st.sampled_from([1, 3, 6]),
    keep_noise=st.booleans(),
)
def test_it_equals_the_literal_steps(data, name, count, rank, keep_noise):
    rows, metric = data.draw(tables(name, rows=(7, 65, 300)))
    distances = metric.between(rows, rows)
    with np.errstate(divide="ignore"):
        densities = 1 / np.sort(distances, axis=1)[:, 1 : count + 1].mean(axis=1)
    threshold = min(np.sort(densities)[len(rows) // 3], 1e300)  # exactly at some row's
    radius = np.sort(distances[0])[rank]
    expected = by_the_book(distances, densities, threshold, radius, keep_noise)

    params = {"n_neighbors": count, "density_threshold": threshold, "merge_distance": radius}
    found = fit(rows, metric, keep_noise=keep_noise, **params)
    assert np.array_equal(found.labels < 0, expected < 0)
    assert adjusted_rand_score(found.labels, expected) == 1
    assert np.array_equal(found.model.predict(rows).labels, found.labels)
    for label, peak in enumerate(found.details["peaks"]):
        assert peak == np.where(found.labels == label, densities, -1).argmax()


@pytest.mark.parametrize("size", [400, 1500, 20_000])
def test_the_defaults_find_moons_rings_and_blobs(size):
    found = [
        adjusted_rand_score(fit(rows).labels, truth) > 0.99
        for seed in (10, 11, 12)
        for rows, truth in (
            make_moons(size, noise=0.05, random_state=seed),
            make_circles(size, noise=0.05, factor=0.5, random_state=seed),
            make_blobs(size, 10, centers=6, random_state=seed),
        )
    ]
    assert found.count(False) <= (size == 400)  # so few rows may leave a gap no wider than chance


def test_the_defaults_see_past_copies():
    rows, truth = make_moons(3000, noise=0.04, random_state=0)
    assert adjusted_rand_score(fit(rows.round(1)).labels, truth) > 0.99


def test_the_chosen_values_repeat_the_fit(client):
    first = post(client, "/mdca/fit", data="iris", keep_noise=True)
    again = post(client, "/mdca/fit", data="iris", store=False, **first["params"])
    assert first["labels"] == again["labels"]
    far = post(client, f"/models/{first['model_id']}/predict", query=[[90, 90, 90, 90]])
    assert far["predictions"] == [-1]


def test_a_threshold_that_no_row_meets(client):
    request = {"data": [[0], [1], [3]], "density_threshold": 9}
    assert "the densest has" in refusal(client, "/mdca/fit", **request)
    assert post(client, "/mdca/fit", keep_noise=True, **request)["labels"] == [-1] * 3


def test_only_the_default_count_of_neighbours_shrinks_to_fit(client):
    assert post(client, "/mdca/fit", data=[[0], [1], [3]])["params"]["n_neighbors"] == 2
    assert "only 2 others" in refusal(client, "/mdca/fit", data=[[0], [1], [3]], n_neighbors=5)


def test_a_note_says_when_the_defaults_find_no_clusters():
    rows = np.random.default_rng(0).random((400, 2))
    assert "no clear clusters" in fit(rows).notes[0]
    assert not fit(rows, merge_distance=1.0).notes
    assert not fit(np.concatenate([rows, rows[:40] / 3 + 5])).notes
