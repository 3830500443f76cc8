import io
import tracemalloc

import numpy as np
import pytest

from nearkin.errors import TooLarge
from nearkin.runtime.memory import Budget, Reservation, charging, reserve, scratch
from nearkin.runtime.scheduler import Task
from tests.helpers import ENDLESS, eventually, ok, post, refusal

MIB = 2**20


def test_reservations_add_up_unless_they_are_scratch():
    with charging(Reservation(Budget(10 * MIB))):
        with scratch():
            reserve(9 * MIB, "Scratch")
        reserve(6 * MIB, "The first")
        with pytest.raises(TooLarge, match=r"The second .* 12\.0 MiB .* 10\.0 MiB .* Ask for less"):
            reserve(6 * MIB, "The second", "Ask for less.")


def test_a_reply_that_would_not_fit_is_refused_and_nothing_stays_reserved(serve):
    client = serve(max_memory="32MiB")
    rows = np.arange(2000.0)[:, None].tolist()
    sent = {"data": rows, "query": rows, "target": list(range(2000)), "task": "classification"}
    for more in ({"n_neighbors": 2000, "return_neighbors": True}, {"return_probabilities": True}):
        assert "The reply" in refusal(client, "/knn/predict", 413, **sent, **more)
    model = post(client, "/dbscan/fit", data=rows, eps=0.5, min_samples=1)
    assert "The reply" in refusal(client, f"/models/{model['model_id']}/transform", 413, query=rows)
    long = post(client, "/knn/predict", **sent, n_neighbors=50, return_neighbors=True)
    assert [nearest[0] for nearest in long["neighbors"]["indices"]] == list(range(2000))
    eventually(lambda: not client.app.state.scheduler.budget.held)


def test_mahalanobis_takes_little_for_few_rows_and_is_refused_if_it_cannot_fit(serve):
    client, rng = serve(max_memory="32MiB"), np.random.default_rng(0)
    wide = rng.normal(size=(3, 8000)).tolist()
    found = post(client, "/knn/predict", data=wide, query=wide, metric="mahalanobis", n_neighbors=3)
    # Any n rows that span n - 1 dimensions are sqrt(2 (n - 1)) apart.
    np.testing.assert_allclose(found["neighbors"]["distances"], [[0, 2, 2]] * 3)
    square = rng.integers(9, size=(700, 700)).tolist()
    assert "this request" in refusal(client, "/knn/fit", 413, data=square, metric="mahalanobis")


def test_an_endless_history_ends_at_the_budget(serve):
    wide = np.random.default_rng(0).normal(size=(50, 100)).tolist()
    fields = ENDLESS | {"data": wide, "return_history": True}
    assert "The history" in refusal(
        serve(max_memory="24MiB"), "/minibatch-kmeans/fit", 413, **fields
    )


@pytest.mark.parametrize(
    ("shape", "path", "fields"),
    [
        ((8, 20_000), "/kmeans/fit", {"n_clusters": 2}),
        ((8, 20_000), "/knn/fit", {"metric": "mahalanobis"}),
        ((500, 500), "/knn/fit", {"metric": "mahalanobis"}),
        ((200_000, 2), "/evaluate", {"target": "x0", "task": "classification", "cv": 2}),
        ((200_000, 4), "/models/example-kmeans/transform", {}),
    ],
)
def test_the_memory_in_use_never_runs_far_ahead_of_the_reservation(
    client, monkeypatch, shape, path, fields
):
    rows = np.random.default_rng(0).normal(size=shape)
    rows[:, 0] = np.arange(len(rows)) % 2
    np.save(file := io.BytesIO(), rows)
    npy = {"content": file.getvalue(), "headers": {"Content-Type": "application/x-npy"}}
    dataset_id = ok(client.post("/datasets", **npy))["dataset_id"]
    table = {"query" if "transform" in path else "data": dataset_id}
    excess, ended = [], set()

    def watched(method):
        def change(task, *arguments):
            if task not in ended:  # afterwards the model counts towards the cache
                excess.append(tracemalloc.get_traced_memory()[1] - task.reserved)
            if task.ended:
                ended.add(task)
            tracemalloc.reset_peak()
            method(task, *arguments)

        return change

    post(client, path, **table, **fields, **{"random_state": 1} if "fit" in path else {})  # imports
    for name in ("grow", "shrink"):
        monkeypatch.setattr(Task, name, watched(getattr(Task, name)))
    tracemalloc.start()
    try:
        post(client, path, **table, **fields)
    finally:
        tracemalloc.stop()
    assert max(excess) < 6 * MIB
