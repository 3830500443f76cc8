"""The files of segments: written once, shared by versions, and deleted with the last of them."""

import shutil

import numpy as np
import pytest

from nearkin.models import segment
from nearkin.store.segments import SegmentFiles
from tests.helpers import ok, post, problem, refusal
from tests.store.recording import QUERY, VERSIONS

ROWS = np.random.default_rng(0).normal(size=(2100, 32))
FIRST = 2000  # rows of 500 kB in all


def fit(client, **fields):
    sent = {"data": ROWS[:FIRST].tolist(), "ids": list(range(FIRST)), "n_neighbors": 1}
    return post(client, "/knn/fit", **sent | fields)["model_id"]


def add(client, model, start, stop):
    sent = {"data": ROWS[start:stop].tolist(), "ids": list(range(start, stop))}
    return post(client, f"/models/{model}/update", **sent)["model_id"]


def nearest(client, model, *rows):
    reply = post(client, f"/models/{model}/predict", query=ROWS[list(rows)].tolist())
    return [ids[0] for ids in reply["neighbors"]["ids"]]


def sizes(client, folder="segments"):
    return [entry.size for entry in client.app.state.store.backend.entries(folder)]


def delete(client, model):
    assert client.delete(f"/models/{model}").status_code == 204


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (1, 3, 0, 2)])
def test_deleting_a_version_harms_no_other_and_the_last_frees_all(
    serve, location, order, monkeypatch
):
    monkeypatch.setattr(segment, "_SMALL", 1000)
    client = serve(store=location)
    models = [fit(client)]
    for start, stop in ((2000, 2090), (2090, 2095), (2095, 2096)):
        models.append(add(client, models[-1], start, stop))
    assert len(sizes(client)) == 3
    assert sum(sizes(client)) < 1.1 * ROWS.nbytes
    for turn, gone in enumerate(order):
        delete(client, models[gone])
        cold = serve(store=location)
        for left in order[turn + 1 :]:
            own = [0, 2089, 2094, 2095][: left + 1]
            assert nearest(cold, models[left], *own) == own
    assert sizes(client) == sizes(client, "references/segments") == []
    assert client.app.state.store.bytes_used == 0


def test_an_update_takes_room_and_memory_for_its_change_alone(serve):
    client = serve(max_store="900KiB", max_cache="2MiB")
    models = [fit(client)]
    for row in range(2000, 2020):
        models.append(add(client, models[-1], row, row + 1))
    has_row = [nearest(client, model, 2010) == [2010] for model in models]
    assert has_row == [False] * 11 + [True] * 10
    store = client.app.state.store
    assert store.cache_misses == 0
    assert store.bytes_used == sum(sizes(client) + sizes(client, "models"))
    assert "segments" not in ok(client.get("/models"))["models"][0]


def test_a_cold_replica_reads_and_indexes_shared_rows_once(serve):
    client, cold = serve(), serve()
    models = [first := fit(client), add(client, first, 2000, 2001), add(client, first, 2001, 2002)]
    assert [nearest(cold, model, 5) for model in models] == [[5]] * 3
    loaded = [cold.app.state.store.models.get(model, object) for model in models]
    assert len({id(each.segmented.segments[0].model.index) for each in loaded}) == 1


def test_expiry_of_the_old_model_spares_the_new_ones_rows(serve):
    client = serve()
    new = add(client, fit(client), 2000, 2001)
    ok(client.put("/aliases/live", json={"model_id": new}))
    client.app.state.store.models.expire(cutoff=2**40)
    assert [model["model_id"] for model in ok(client.get("/models"))["models"]] == [new]
    assert nearest(serve(), "live", 7, 2000) == [7, 2000]
    client.delete("/aliases/live")
    client.app.state.store.models.expire(cutoff=2**40)
    assert sizes(client) == []


def test_rows_that_a_deletion_takes_from_under_an_update_are_written_again(serve, monkeypatch):
    client, other, committing = serve(), serve(), SegmentFiles.committing
    old = fit(client)

    def overtaken(*arguments):
        delete(other, old)
        assert sizes(other) == []
        return committing(*arguments)

    monkeypatch.setattr(SegmentFiles, "committing", overtaken)
    assert nearest(serve(), add(client, old, 2000, 2001), 7, 2000) == [7, 2000]


def test_a_sweep_deletes_only_what_a_crash_has_left(serve, location, monkeypatch):
    monkeypatch.setattr(segment, "_SMALL", 1000)
    client = serve(store=location)
    kept = fit(client)
    lost = [middle := add(client, kept, 2000, 2090), add(client, middle, 2090, 2095)]
    store, before = client.app.state.store, max(sizes(client))
    for model in lost:
        store.backend.delete(f"models/{model}.safetensors")
    store.models.sweep()
    assert sizes(client) == [before]
    assert nearest(serve(store=location), kept, 7) == [7]


def test_a_sweep_spares_the_rows_of_models_whose_references_are_lost(serve, tmp_path):
    client = serve()
    new = add(client, old := fit(client), 2000, 2001)
    shutil.rmtree(tmp_path / "store/references")
    client.app.state.store.models.sweep()
    delete(client, old)
    assert nearest(serve(), new, 7, 2000) == [7, 2000]


def test_a_fit_that_finds_no_room_for_its_record_leaves_no_rows(serve):
    roomy = serve()
    model = fit(roomy)
    (size,) = sizes(roomy)
    delete(roomy, model)
    sent = {"data": ROWS[:FIRST].tolist(), "ids": list(range(FIRST))}
    refusal(serve(max_store=size + 100), "/knn/fit", 507, **sent)
    assert sizes(roomy) == []


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(b"x"), lambda path: path.unlink()])
def test_the_same_fit_mends_the_rows_of_all_versions(serve, tmp_path, harm):
    client = serve()
    new = add(client, fit(client), 2000, 2001)
    harm(*(tmp_path / "store/segments").iterdir())
    cold = serve()
    assert problem(cold.get(f"/models/{new}"), 409)["code"] == "damaged_record"
    fit(cold)
    assert nearest(serve(), new, 7, 2000) == [7, 2000]


def test_the_knn_models_of_an_earlier_version_can_be_updated(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(segment, "_SMALL", 1)
    shutil.copytree(VERSIONS / "0.1.1", tmp_path / "store")
    client = serve()
    models = [each for each in ok(client.get("/models"))["models"] if each["algorithm"] == "knn"]
    assert len(models) > 4
    client.delete("/aliases/production")
    asked = {"query": QUERY[1:2], "return_neighbors": True, "n_neighbors": 4}
    for old in (model["model_id"] for model in models):
        before = post(client, f"/models/{old}/predict", **asked)["neighbors"]
        new = post(client, f"/models/{old}/update", remove=before["ids"][0][:1])["model_id"]
        delete(client, old)
        after = post(serve(), f"/models/{new}/predict", **asked)["neighbors"]
        pairs = [
            list(zip(*each["ids"], *each["distances"], strict=True)) for each in (before, after)
        ]
        left = [pair for pair in pairs[0] if pair[0] != before["ids"][0][0]]
        assert pairs[1][: len(left)] == left
