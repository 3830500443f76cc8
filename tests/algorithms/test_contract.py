"""What holds for every algorithm of the registry."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.api.openapi.schemas import fit_reply
from nearkin.base.annotations import FieldRole, fields_with, flags_of
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.runtime import threads
from tests.conftest import live_server
from tests.helpers import ok, post, problem, refusal

CLUSTERINGS = [
    name for name, algorithm in ALGORITHMS.items() if isinstance(algorithm, ClusteringAlgorithm)
]
UPDATABLE = [name for name in CLUSTERINGS if ALGORITHMS[name].update]
CENTRES = [[0, 0, 0], [30, 0, 5], [0, 30, -5]]
ROWS = make_blobs([70, 30, 50], centers=CENTRES, random_state=0)[0]

every_algorithm = pytest.mark.parametrize("name", ALGORITHMS)
every_clustering = pytest.mark.parametrize("name", CLUSTERINGS)


def optional(name):
    """The flag of each optional field that is the algorithm's own."""
    algorithm = ALGORITHMS[name]
    return flags_of(algorithm.report) | {o.name: o.flag for o in algorithm.outputs if o.in_fit}


def request(name, rows, **fields):
    """With three clusters where a count is taken, and every optional part of the reply."""
    algorithm = ALGORITHMS[name]
    sent = {"data": rows if isinstance(rows, list) else rows.tolist()}
    sent |= dict.fromkeys(optional(name).values(), True)
    if "n_clusters" in algorithm.params.model_fields:
        sent["n_clusters"] = 3
    if algorithm.takes_target:
        sent["target"] = [row % 3 for row in range(len(rows))]
    return sent | {k: v for k, v in fields.items() if k != "n_clusters" or k in sent}


def fit(client, name, rows, **fields):
    reply = post(client, f"/{name}/fit", **request(name, rows, **fields))
    fit_reply(ALGORITHMS[name]).model_validate(reply, strict=True)
    return reply


def predict(client, model, rows):
    return post(client, f"/models/{model['model_id']}/predict", query=np.asarray(rows).tolist())


def assert_consistent(client, model, rows):
    labels = np.array(model["labels"])
    assert np.bincount(labels[labels >= 0]).tolist() == model["sizes"]
    assert len(model["sizes"]) == len(model["centers"]) == model["n_clusters"]
    assert 0 not in model["sizes"]
    ranks = [(-size, model["labels"].index(label)) for label, size in enumerate(model["sizes"])]
    assert ranks == sorted(ranks)
    assert predict(client, model, rows)["predictions"] == model["labels"]


@pytest.fixture(scope="module")
def replica(client):
    """A second server on the same store, which has to load what the first one fitted."""
    with live_server(store=client.app.state.settings.store) as other:
        yield other


@pytest.fixture(scope="module")
def cramped(client):
    """A server with little memory, and a dataset that it can just hold."""
    dataset = post(client, "/datasets", data=np.tile(ROWS, (1000, 1)).tolist())["dataset_id"]
    with live_server(store=client.app.state.settings.store, max_memory="6MiB") as other:
        yield other, dataset


@every_algorithm
def test_the_bytes_are_the_same_at_any_thread_count(client, name, monkeypatch):
    rows = make_blobs(3000, centers=CENTRES, cluster_std=8, random_state=1)[0]
    replies = set()
    for count in (1, 2):
        monkeypatch.setattr(threads, "_threads", count)
        reply = client.post(f"/{name}/fit", json=request(name, rows, store=False))
        assert (ok(reply)["model_id"], ok(reply)["cached"]) == (None, False)
        replies.add(reply.content)
    assert len(replies) == 1


@every_algorithm
def test_a_stored_model_answers_as_the_fresh_one(client, replica, name):
    fresh = fit(client, name, ROWS, scale="standard")
    assert not fresh["cached"]
    assert fit(replica, name, ROWS, scale="standard") == fresh | {"cached": True}
    assert predict(replica, fresh, ROWS * 1.1) == predict(client, fresh, ROWS * 1.1)
    described = ok(replica.get(f"/models/{fresh['model_id']}"))
    per_row = {"labels", "scores", *optional(name)}
    assert described == {k: v for k, v in fresh.items() if k not in per_row} | {"cached": True}


@every_algorithm
def test_data_alone_is_enough_and_params_repeat_the_result(client, name):
    chosen = post(client, f"/{name}/fit", data=ROWS.tolist())
    assert "auto" not in [value for key, value in chosen["params"].items() if key != "task"]
    again = post(client, f"/{name}/fit", data=ROWS.tolist(), **chosen["params"])
    assert again.get("labels") == chosen.get("labels")


@every_algorithm
def test_flags_are_no_part_of_the_id(client, name):
    flags = optional(name)
    plain = fit(client, name, ROWS + 1, **dict.fromkeys(flags.values(), False))
    full = fit(client, name, ROWS + 1)
    assert full["model_id"] == plain["model_id"] != fit(client, name, ROWS + 2)["model_id"]
    assert full.keys() - plain.keys() == flags.keys()
    assert fit(client, name, ROWS + 1)["cached"]


@every_clustering
def test_predict_agrees_with_the_fit(client, name):
    model = fit(client, name, ROWS, return_distances=True)
    assert_consistent(client, model, ROWS)
    assert predict(client, model, ROWS)["distances"] == model["distances"]
    assert ok(client.get(f"/models/{model['model_id']}/labels"))["labels"] == model["labels"]


@every_clustering
def test_centres_are_in_the_callers_units(client, name):
    model = fit(client, name, ROWS * [1, 100, 1] + 500, scale="minmax")
    centres = (np.array(model["centers"]) - 500) / [1, 100, 1]
    assert np.linalg.norm(centres[:, None] - CENTRES, axis=2).min(axis=1).max() < 4


@every_clustering
def test_copies_and_ties_share_a_label(client, name):
    rows = np.random.default_rng(2).integers(5, size=(120, 2))
    model = fit(client, name, rows)
    assert_consistent(client, model, rows)
    assert len(np.unique(np.c_[rows, model["labels"]], axis=0)) == len(np.unique(rows, axis=0))


@every_clustering
def test_one_column(client, name):
    assert_consistent(client, fit(client, name, ROWS[:, 2:]), ROWS[:, 2:])


@every_algorithm
@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2]] * 12, [[1, 2], [3, 5]]], ids=len)
def test_the_smallest_tables_give_a_result_or_a_reason(client, name, rows):
    for sent in ({"data": rows}, request(name, rows, n_clusters=1)):
        reply = client.post(f"/{name}/fit", json=sent)
        if reply.status_code != 200:
            assert "row" in problem(reply, 422)["detail"]
        elif name in CLUSTERINGS:
            assert_consistent(client, reply.json(), rows)


@every_clustering
def test_a_dropped_row_changes_nothing_but_the_numbering_of_rows(client, name):
    whole = fit(client, name, ROWS)
    gapped = fit(client, name, [[None, 0, 0], *ROWS.tolist()], missing="drop")
    report = ALGORITHMS[name].report
    for field in ("labels", *(output.name for output in ALGORITHMS[name].outputs)):
        assert gapped[field] == [None, *whole[field]]
    for field in fields_with(report, FieldRole.ROW_NUMBERS):
        assert np.hstack(gapped[field]).tolist() == (np.hstack(whole[field]) + 1).tolist()


@every_algorithm
def test_a_fit_beyond_the_memory_is_refused_with_both_numbers(cramped, name):
    client, dataset = cramped
    detail = refusal(client, f"/{name}/fit", 413, data=dataset, scale="none")
    assert f"Fitting {name} to 150,000 rows" in detail
    assert detail.count(" MiB (") + detail.count(" GiB (") == 2


@pytest.mark.parametrize("name", UPDATABLE)
def test_an_update_keeps_the_preparation_and_the_cluster_numbers(client, replica, name):
    old = fit(client, name, ROWS, scale="standard")
    batch = make_blobs([5, 200, 5], centers=CENTRES, random_state=3)[0]
    path = f"/models/{old['model_id']}/update"
    new = post(client, path, data=batch.tolist())
    assert new["model_id"] != old["model_id"]
    assert new["labels"] == predict(client, old, batch)["predictions"]
    assert (new["n_samples"], new["sizes"]) == (360, [75, 55, 230])
    assert predict(replica, new, ROWS)["predictions"] == old["labels"]
    assert post(replica, path, data=batch.tolist()) == new | {"cached": True}
    assert post(replica, f"/models/{new['model_id']}/update", data=[[0, 0, 0]])["labels"] == [0]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("kmeans", {"n_clusters": 2}),
        ("minibatch-kmeans", {"n_clusters": 2}),
        ("bisecting-kmeans", {"n_clusters": 2}),
        ("dbscan", {"eps": 2, "min_samples": 2}),
        ("canopy", {"t1": 4, "t2": 3}),
        ("agnes", {"n_clusters": 2}),
        ("diana", {"n_clusters": 2}),
        ("birch", {"n_clusters": 2}),
        ("mdca", {"n_neighbors": 2}),
        ("spectral", {"n_clusters": 2}),
    ],
)
def test_a_large_offset_changes_no_clustering(client, name, fields):
    rows = [[1700000000 + offset] for offset in (0, 1, 2, 10, 11, 12)]
    model = post(client, f"/{name}/fit", data=rows, **fields)
    again = post(client, f"/models/{model['model_id']}/predict", query=rows)
    assert model["labels"] == again["predictions"] == [0, 0, 0, 1, 1, 1]
    assert model["centers"] == [[1700000001], [1700000011]]
