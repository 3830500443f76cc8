"""k-means with `min_size` and `max_size`."""

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import eye, kron
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from nearkin.search.metrics import EARTH_RADIUS
from tests.helpers import post, problem, refusal

FIT = "/kmeans/fit"


def uneven(rows, columns=2, seed=0):
    """Blobs of very unequal sizes."""
    rng = np.random.default_rng(seed)
    members = rng.choice(4, rows, p=[0.6, 0.25, 0.1, 0.05])
    return rng.normal(size=(4, columns))[members] * 4 + rng.normal(size=(rows, columns))


def best_assignment(costs, weights, low, high):
    """The least cost of whole rows within the limits, by branch and bound."""
    rows, clusters = costs.shape
    whole = LinearConstraint(kron(eye(rows), np.ones((1, clusters))), 1, 1)
    sizes = LinearConstraint(kron(weights, eye(clusters)), low, high)
    costs = (costs * weights[:, None]).ravel()
    return milp(costs, integrality=1, bounds=Bounds(0, 1), constraints=[whole, sizes]).fun


def errors(rows, centres, metric):
    if metric == "haversine":
        return (haversine_distances(np.radians(rows), np.radians(centres)) * EARTH_RADIUS) ** 2
    return cdist(rows, centres, "cosine" if metric == "cosine" else "sqeuclidean")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
@pytest.mark.parametrize(("low", "high"), [(40, 40), (30, None), (None, 45), (35, 44)])
def test_the_rows_are_assigned_as_well_as_the_limits_allow(client, metric, low, high):
    rows = uneven(240)
    if metric == "haversine":  # a town on the date line
        rows = rows / 100 + [-16, 180]
    limits = {"min_size": low, "max_size": high}
    reply = post(client, FIT, data=rows.tolist(), n_clusters=6, metric=metric, tol=0, **limits)
    assert (low or 1) <= min(reply["sizes"]) <= max(reply["sizes"]) <= (high or 240)
    assert reply["sizes"] == np.bincount(reply["labels"]).tolist()
    costs = errors(rows, np.array(reply["centers"]), metric)
    own = costs[np.arange(240), reply["labels"]]
    assert reply["inertia"] == pytest.approx(own.sum(), rel=1e-6)
    assert own.sum() == pytest.approx(best_assignment(costs, np.ones(240), low or 1, high or 240))
    predicted = post(client, f"/models/{reply['model_id']}/predict", query=rows.tolist())
    assert predicted["predictions"] == reply["labels"]
    assert predicted["distances"] == pytest.approx(own if metric == "cosine" else own**0.5, 1e-5)


def test_the_centres_are_the_means_of_a_table_that_is_sampled_first(client):
    rows = uneven(40_000, 3)
    reply = post(client, FIT, data=rows.tolist(), n_clusters=8, min_size=5000, tol=0)
    assert reply["sizes"] == [5000] * 8
    means = [rows[np.array(reply["labels"]) == label].mean(axis=0) for label in range(8)]
    assert np.array(reply["centers"]) == pytest.approx(np.array(means))


@pytest.mark.parametrize("seed", range(8))
def test_weights_meet_the_limits_at_nearly_the_least_cost(client, seed):
    rng, rows = np.random.default_rng(seed), uneven(60, seed=seed)
    weights = rng.integers(0, 10, 60) * 1.0 if seed % 2 else rng.lognormal(0, 0.6, 60)
    mean = weights.sum() / 4
    low, high = (np.floor(mean), np.ceil(mean)) if seed % 2 else (mean * 0.98, mean * 1.02)
    fields = {"sample_weight": weights.tolist(), "min_size": low, "max_size": high}
    reply = post(client, FIT, data=rows.tolist(), n_clusters=4, **fields)
    loads = np.bincount(reply["labels"], weights)
    assert low <= loads.min() <= loads.max() <= high
    assert reply["weighted_sizes"] == pytest.approx(loads)
    best = best_assignment(cdist(rows, reply["centers"], "sqeuclidean"), weights, low, high)
    assert best * (1 - 1e-3) <= reply["inertia"] <= best * 1.02


def test_copies_are_parted_with_a_note(client):
    reply = post(client, FIT, data=[[0]] * 7 + [[1]] * 3, n_clusters=2, max_size=5)
    assert reply["sizes"] == [5, 5]
    assert any("2 rows went to another cluster" in note for note in reply["notes"])


def test_limits_that_do_not_bind_change_nothing(client):
    plain = post(client, FIT, data="iris", n_clusters=3)
    limited = post(client, FIT, data="iris", n_clusters=3, min_size=2, max_size=140)
    assert (limited["labels"], limited["centers"]) == (plain["labels"], plain["centers"])


@pytest.mark.parametrize(
    ("limits", "count"), [({"max_size": 40}, 4), ({"min_size": 80}, 1), ({"min_size": 5}, 2)]
)
def test_auto_takes_the_nearest_count_that_the_limits_allow(client, limits, count):
    assert post(client, FIT, data="iris", **limits)["n_clusters"] == count


def test_auto_leaves_room_for_rows_that_are_not_split(client):
    reply = post(client, FIT, data=uneven(10).tolist(), sample_weight=[60, 61] * 5, max_size=100)
    assert reply["sizes"] == [1] * 10


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"n_clusters": 4, "max_size": 30},
            "4 clusters of at most 30 can hold 120, but the data has 150 rows. "
            "Raise `max_size` to 38, or ask for 5 clusters.",
        ),
        (
            {"n_clusters": 4, "min_size": 40},
            "4 clusters of at least 40 would need 160, but the data has 150 rows. "
            "Lower `min_size` to 37, or ask for 3 clusters.",
        ),
        (
            {"min_size": 60, "max_size": 70},
            "2 clusters of at most 70 can hold 140, and 3 clusters of at least 60 would need 180",
        ),
        ({"min_size": 151}, "1 cluster of at least 151 would need 151"),
        ({"max_size": 0.5}, "at most 0 can hold 0"),
        (
            {"n_clusters": 4, "max_size": 75, "sample_weight": [2] * 150},
            "can hold 296, but `sample_weight` adds up to 300",
        ),
        (
            {"max_size": 5, "sample_weight": [1] * 149 + [6]},
            "has a `sample_weight` of 6, but `max_size` is 5",
        ),
        (
            {"n_clusters": 2, "max_size": 170, "sample_weight": [100, 101, 102] + [0] * 147},
            "one weighs 102",
        ),
    ],
)
def test_limits_that_cannot_be_met_are_refused_with_the_arithmetic(client, fields, words):
    found = problem(client.post(FIT, json={"data": "iris", **fields}), 422)
    assert words in found["detail"]
    assert found["code"] == "impossible_sizes"


def test_limits_are_checked_as_fields(client):
    assert "above `max_size`" in refusal(client, FIT, data="iris", min_size=9, max_size=8)
    assert "max_size" in refusal(client, FIT, data="iris", max_size=True)
    assert "max_size" in refusal(client, "/minibatch-kmeans/fit", data="iris", max_size=80)


def test_a_refit_under_limits_keeps_its_numbers(client):
    rows, limits = uneven(720), {"min_size": 95, "max_size": 105}
    old = post(client, FIT, data=rows[:600].tolist(), n_clusters=6, **limits)
    new = post(client, FIT, data=rows[120:].tolist(), previous=old["model_id"], **limits)
    assert 95 <= min(new["sizes"]) <= max(new["sizes"]) <= 105
    assert np.mean(np.equal(old["labels"][120:], new["labels"][:480])) > 0.9
    predicted = post(client, f"/models/{new['model_id']}/predict", query=rows[120:].tolist())
    assert predicted["predictions"] == new["labels"]


@pytest.mark.parametrize("seed", range(25))
def test_limits_that_some_clustering_meets_are_met(client, seed):
    rng = np.random.default_rng(seed)
    length, count = int(rng.integers(20, 120)), int(rng.integers(2, 9))
    rows = (uneven(length, seed=seed) + 20).round(rng.choice([0, 6]))
    weights = [np.ones(length), rng.integers(1, 20, length), rng.lognormal(size=length)][seed % 3]
    loads = np.bincount(rng.permutation(length) % count, weights)
    fields = {"min_size": loads.min(), "max_size": loads.max(), "sample_weight": weights.tolist()}
    fields["metric"] = rng.choice(["euclidean", "cosine", "haversine"])
    reply = post(client, FIT, data=rows.tolist(), n_clusters=count, **fields)
    found = np.bincount(reply["labels"], weights)
    assert loads.min() * (1 - 1e-11) <= found.min() <= found.max() <= loads.max() * (1 + 1e-11)
