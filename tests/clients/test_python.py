import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin_client import Client, NearkinError, body, session

ROWS = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([[0], [20]], [200, 100], axis=0)
LABELS = [0] * 200 + [1] * 100
PROBLEM = {"content-type": "application/problem+json"}


@pytest.fixture
def nearkin(client):
    with Client(str(client.base_url), progress=False) as nearkin:
        yield nearkin


def mocked(*replies, **options):
    """A client that gets these replies in turn, and the list of its requests."""
    requests, replies = [], iter(replies)

    def answer(request):
        requests.append(request)
        reply = next(replies)
        if isinstance(reply, BaseException):
            raise reply
        return reply

    return Client(transport=httpx.MockTransport(answer), **options), requests


def test_it_needs_neither_the_service_nor_numpy():
    code = "import nearkin_client, sys; sys.exit(bool({'nearkin', 'numpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], cwd=Path(body.__file__).parents[1], check=True)


def test_every_kind_of_table_gives_the_same_model(nearkin, tmp_path, monkeypatch):
    np.save(path := tmp_path / "rows.npy", ROWS)
    bare = [ROWS, np.asfortranarray(ROWS), ROWS.tolist(), list(ROWS), path, str(path)]
    frame = pd.DataFrame(ROWS, columns=["a", "b"], index=range(5, 305))
    named = [frame, pl.from_pandas(frame), frame.to_dict("records"), nearkin.upload(frame)]
    for tables in (bare, named):
        fits = [nearkin.fit("kmeans", table, n_clusters=np.int64(2)) for table in tables]
        assert {fit.model_id for fit in fits} == {fits[0].model_id}
        assert fits[0].labels == LABELS
    monkeypatch.setattr(body, "find_spec", lambda name: None)  # no pyarrow
    assert nearkin.fit("kmeans", frame, n_clusters=2).model_id == fits[0].model_id


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series, pd.Categorical])
@pytest.mark.parametrize("classes", [("007", "8"), (7, 8), (False, True)])
def test_classes_keep_their_type_beside_a_binary_table(nearkin, kind, classes):
    target = kind([classes[label] for label in LABELS])
    found = nearkin.knn_predict(ROWS, target, ROWS[[0, -1]]).predictions
    assert repr(found) == repr(list(classes))


def test_blanks_stay_blank_and_infinity_is_refused(nearkin):
    holed = ROWS.copy()
    holed[0, 0] = np.nan
    masked = np.ma.array(ROWS, mask=np.isnan(holed))
    for table in (holed, holed.tolist(), masked, pd.DataFrame(holed).convert_dtypes()):
        fit = nearkin.fit("kmeans", table, n_clusters=2, missing="drop")
        assert fit.labels == [None, *LABELS[1:]]
    with pytest.raises(ValueError, match="Infinity"):
        nearkin.fit("kmeans", np.array([[np.inf], [1]]), missing="drop")


def test_labels_take_the_flags_of_their_route(nearkin):
    fit = nearkin.fit("dbscan", ROWS, return_core=True)
    assert nearkin.labels(fit, return_core=True)["core"] == fit["core"]


def test_a_models_life(nearkin):
    fit = nearkin.fit("minibatch-kmeans", ROWS, n_clusters=2, ids=range(300))
    nearkin.set_alias("client-test", fit)
    assert nearkin.alias("client-test") == nearkin.model(fit).model_id == fit.model_id
    assert nearkin.predict("client-test", [[19, 19]]).predictions == [1]
    assert nearkin.transform(fit, fit.centers[:1])[0][0] == 0
    page = nearkin.labels(fit, 199, 2)
    assert (page.labels, page.ids) == ([0, 1], [199, 200])
    assert nearkin.update(fit, [[20, 20]], ids=[300]).labels == [1]
    assert nearkin.evaluate(ROWS, model=fit, target=LABELS).scores["ari"] == 1
    assert nearkin.plot(fit).startswith(b"\x89PNG")
    assert b"<svg" in nearkin.plot(fit, "svg")
    nearkin.delete_alias("client-test")
    nearkin.delete_model(fit)
    assert fit.model_id not in [summary["model_id"] for summary in nearkin.models()]


def test_a_refit_takes_the_earlier_fit_and_has_gaps(nearkin):
    old = nearkin.fit("kmeans", pd.DataFrame({"x": [1, 2, 3, 20, 21, 40]}), n_clusters=3)
    new = nearkin.fit("kmeans", pd.DataFrame({"x": [1, 2, 40]}), previous=old, n_clusters=2)
    assert (new.labels, new.transitions["vanished"]) == ([0, 0, 2], [1])
    assert new.to_polars("named_centers")["x"].to_list() == [1.5, None, 40]
    assert new.to_pandas("transitions").to_numpy().tolist() == [[0, 0, 2], [2, 2, 1]]


def test_reasons_and_scores_have_attributes(nearkin):
    amounts = np.asarray(ROWS)[:, 0]
    fields = {"return_neighbors": True, "quantiles": [0.1, 0.9], "task": "regression"}
    found = nearkin.knn_predict(ROWS, amounts, [[0, 0]], **fields)
    mean = np.dot(found.neighbors.targets[0], found.neighbors.weights[0])
    assert found.predictions == pytest.approx([mean])
    assert found.quantiles[0][0] < found.quantiles[0][1]
    scored = nearkin.evaluate(target=["a", "a", "b"], predictions=["a", "b", "b"])
    assert scored.baseline["prediction"] == "a"
    assert [each["recall"] for each in scored.per_class] == [0.5, 1]


def test_a_datasets_life(nearkin):
    joined = nearkin.upload(parts=[nearkin.upload(ROWS[:200]), nearkin.upload(ROWS[200:])])
    assert nearkin.dataset(joined).n_samples == 300
    assert nearkin.tune("kmeans", joined).best["n_clusters"] == 2
    found = nearkin.knn_predict(joined, None, ROWS[7:8], n_neighbors=1, return_neighbors=True)
    assert found.neighbors.indices == [[7]]
    nearkin.delete_dataset(joined)
    assert joined.dataset_id not in [summary["dataset_id"] for summary in nearkin.datasets()]


def test_a_refusal_carries_the_problem(nearkin):
    with pytest.raises(NearkinError, match="n_clusters") as refusal:
        nearkin.fit("kmeans", ROWS, n_clusters=0)
    assert refusal.value.status == 422
    assert refusal.value.errors[0]["loc"] == ["n_clusters"]


def test_long_work_shows_a_bar_and_leaves_no_job(serve, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(session, "_BAR_DELAY", 0)
    nearkin = Client(str(serve(api_key="k").base_url), "k", progress=True)
    assert nearkin.fit("kmeans", nearkin.upload(ROWS), n_clusters=2).labels == LABELS
    assert "/kmeans/fit 100%" in capsys.readouterr().err
    with pytest.raises(NearkinError, match="422"):
        nearkin.fit("kmeans", "iris", n_clusters=151)
    assert not any((tmp_path / "store/jobs").iterdir())


def test_a_full_store_does_not_stop_a_prediction(serve):
    nearkin = Client(str(serve(max_store=1).base_url), progress=True)
    assert nearkin.knn_predict("iris", "species", [[5, 3, 1, 0]]).predictions == ["setosa"]


def test_ctrl_c_cancels_the_job():
    accepted = httpx.Response(202, json={"job_id": "j", "status": "running", "progress": 0})
    nearkin, requests = mocked(accepted, KeyboardInterrupt(), httpx.Response(204), progress=True)
    with pytest.raises(KeyboardInterrupt):
        nearkin.fit("kmeans", "iris")
    assert (requests[-1].method, requests[-1].url.path) == ("DELETE", "/jobs/j")


def test_a_busy_service_is_waited_for_and_gets_the_whole_file_again(monkeypatch):
    monkeypatch.setattr(session.time, "sleep", (pauses := []).append)
    nearkin, requests = mocked(
        httpx.Response(429, headers={"retry-after": "7"}),
        httpx.Response(503),
        httpx.Response(429, headers=PROBLEM | {"retry-after": "7"}, json={"detail": "Busy."}),
        retry_for=10,
        progress=False,
    )
    with pytest.raises(NearkinError, match="Busy"):
        nearkin.upload(ROWS)
    assert pauses == [7, 1]
    assert [ROWS.tobytes() in request.content for request in requests] == [True] * 3


def test_rows_are_not_added_twice_through_an_alias(monkeypatch):
    monkeypatch.setattr(session.time, "sleep", lambda seconds: None)
    nearkin, requests = mocked(httpx.Response(429), httpx.Response(503), progress=True)
    with pytest.raises(NearkinError):
        nearkin.update("live", ROWS, move_alias=True)
    assert len(requests) == 2


def test_rows_are_removed_by_id(nearkin):
    fit = nearkin.fit("knn", [[0], [1], [9]], ids=[7, 8, 9], n_neighbors=1)
    assert nearkin.update(fit, remove=np.array([7, 9])).n_samples == 1


def test_lists_follow_every_page():
    nearkin, requests = mocked(
        httpx.Response(200, json={"models": [1], "next_page_token": "t"}),
        httpx.Response(200, json={"models": [2], "next_page_token": None}),
    )
    assert list(nearkin.models()) == [1, 2]
    assert requests[1].url.params["page_token"] == "t"


@pytest.mark.parametrize("kind", [pd.DataFrame, dict], ids=["form", "JSON"])
def test_fields_about_columns_are_sent_and_what_counted_comes_back(nearkin, kind):
    data = kind(
        {
            "spend": [1.0, 2.0, 30.0, 31.0],
            "zone": [7, 7, 9, 9],
            "since": pd.to_datetime(["2024-01-01", "2024-01-03", "2024-07-01", "2024-07-03"]),
        }
    )
    fields = {
        "include": ["zone", "since"],
        "column_types": {"zone": "category"},
        "feature_weights": {"spend": np.float64(2)},
    }
    fit = nearkin.fit("kmeans", data, n_clusters=2, **fields)
    assert [(c["type"], c["weight"]) for c in fit.columns.values()] == [
        ("number", 2),
        ("category", 1),
        ("date", 1),
    ]
    assert {"spend": 1.5, "zone": "7", "since": "2024-01-02"} in fit.named_centers
    assert nearkin.fit("kmeans", data, init=fit.named_centers, include="*").labels == fit.labels
    assert nearkin.tune("kmeans", data, **fields).columns == fit.columns


def test_a_map_is_a_dict(nearkin):
    fit = nearkin.fit("kmeans", ROWS, metric="haversine", features=["x0", "x1"], n_clusters=2)
    kinds = [feature["properties"]["kind"] for feature in nearkin.geojson(fit)["features"]]
    assert kinds == ["outline", "outline", "center", "center"]
    points = nearkin.geojson(fit, return_points=True)["features"][4:]
    assert [point["properties"]["cluster"] for point in points] == LABELS
