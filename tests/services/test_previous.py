"""`previous`: cluster numbers that last from one fit to the next."""

import csv
import io
import re
from collections import Counter

import numpy as np
import pytest

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.clustering import ClusteringAlgorithm
from tests.helpers import ok, post, problem, refusal

PLACES = {"a": (0, 0), "b": (20, 0), "c": (0, 20), "d": (20, 20), "far": (60, -40), "e": (-50, 50)}
CLUSTERINGS = [name for name, a in ALGORITHMS.items() if isinstance(a, ClusteringAlgorithm)]
SETTINGS = {"dbscan": {"eps": 4}, "canopy": {"t1": 12, "t2": 10, "return_members": True}}
SETTINGS |= {"mdca": {}, "kmeans": {"n_clusters": 3, "return_history": True}}


def blobs(seed=0, **sizes):
    """Rows around the named places, and each row's place."""
    names = np.repeat(list(sizes), list(sizes.values()))
    noise = np.random.default_rng(seed).normal(size=(len(names), 2))
    return (np.array([PLACES[name] for name in names]) + noise).tolist(), names.tolist()


def fit(client, algorithm="kmeans", seed=0, previous=None, fields=(), **sizes):
    """The reply, and the number that most rows of each place got."""
    rows, names = blobs(seed, **sizes)
    sent = dict(fields) | ({"previous": previous["model_id"]} if previous else {})
    reply = post(client, f"/{algorithm}/fit", data=rows, **sent)
    pairs = reversed(Counter(zip(names, reply["labels"], strict=True)).most_common())
    return reply, {name: label for (name, label), _ in pairs}


def k(count, **more):
    return {"n_clusters": count, **more}


@pytest.mark.parametrize("algorithm", [*CLUSTERINGS, "auto"])
def test_every_clustering_carries_on_the_numbers_and_shows_them_everywhere(client, algorithm):
    old, before = fit(client, fields=k(4), a=90, b=80, c=70, d=60)
    fields = SETTINGS.get(algorithm, k(3))
    new, after = fit(client, algorithm, 1, old, fields, a=60, c=70, d=80)
    assert after == {name: before[name] for name in "acd"} == {"a": 0, "c": 2, "d": 3}
    assert new["transitions"]["vanished"] == [1]
    assert new["params"]["previous"] == old["model_id"]
    labels, path, (rows, _) = (
        new["labels"],
        f"/models/{new['model_id']}",
        blobs(1, a=60, c=70, d=80),
    )
    assert new["n_clusters"] == 3
    assert new["sizes"] == [labels.count(number) for number in range(4)]
    assert new["centers"][1] is None
    for name, number in after.items():
        assert new["centers"][number] == pytest.approx(PLACES[name], abs=3)
    for number, peak in enumerate(new.get("peaks", [])):
        assert peak is None if number == 1 else labels[peak] == number
    for number, members in enumerate(new.get("members", [])):
        assert members is None if number == 1 else {labels[row] for row in members} == {number}
    assert new.get("history", [new["centers"]])[-1] == new["centers"]

    assert client.delete(f"/models/{old['model_id']}").is_success
    assert post(client, f"{path}/predict", query=rows)["predictions"] == labels
    assert ok(client.get(f"{path}/labels"))["labels"] == labels
    assert ok(client.get(path))["transitions"] == new["transitions"]
    sheet = client.get(f"{path}/labels", headers={"accept": "text/csv"}).content.decode("utf-8-sig")
    assert [int(row["label"]) for row in csv.DictReader(io.StringIO(sheet))] == labels
    scores = post(client, "/evaluate", model_id=new["model_id"], data=rows, target=labels)["scores"]
    assert scores["ari"] == 1
    distances = post(client, f"{path}/transform", query=rows[:1])["center_distances"][0]
    assert [distance is None for distance in distances] == [False, True, False, False]


@pytest.mark.parametrize(("algorithm", "fields"), [("kmeans", k("auto")), ("dbscan", {"eps": 4})])
def test_a_vanished_number_never_goes_to_a_stranger(client, algorithm, fields):
    first, _ = fit(client, algorithm, fields=fields, a=90, c=80, b=70)
    # The old model gives the far rows to b, whose own rows are gone.
    second, numbers = fit(client, algorithm, 1, first, fields, a=90, c=80, far=70)
    assert numbers == {"a": 0, "c": 1, "far": 3}
    assert (second["transitions"]["appeared"], second["transitions"]["vanished"]) == ([3], [2])
    assert {"from": -1, "to": 3, "rows": 70} in second["transitions"]["flows"]
    third, _ = fit(client, algorithm, 2, second, fields, a=90, c=80)
    assert third["sizes"] == [90, 80, 0, 0]
    assert third["transitions"]["vanished"] == [3]
    _, numbers = fit(client, algorithm, 3, third, fields, e=200, a=90, c=80)
    assert numbers == {"a": 0, "c": 1, "e": 4}


def test_the_larger_part_keeps_the_number_in_a_split_and_in_a_merge(client):
    whole, before = fit(client, fields=k(2), far=200, a=60, b=90)
    parts, numbers = fit(client, "kmeans", 1, whole, k(3), far=200, a=60, b=90)
    assert numbers == {"far": 0, "b": before["b"], "a": 2}
    assert parts["transitions"]["split"] == [{"from": 1, "into": [1, 2]}]
    assert (parts["transitions"]["n_kept"], parts["transitions"]["n_moved"]) == (290, 60)
    joined, numbers = fit(client, "kmeans", 2, parts, k(2), far=200, a=90, b=60)
    assert numbers == {"far": 0, "a": 2, "b": 2}
    assert joined["transitions"]["merged"] == [{"from": [1, 2], "into": 2}]
    assert joined["transitions"]["vanished"] == [1]


@pytest.mark.parametrize("algorithm", ["minibatch-kmeans", "birch"])
def test_an_update_keeps_the_numbers(client, algorithm):
    old, _ = fit(client, fields=k(4), a=90, b=80, c=70, d=60)
    new, _ = fit(client, algorithm, 1, old, k(2), c=70, b=60)
    updated = post(client, f"/models/{new['model_id']}/update", data=blobs(2, b=3, c=4)[0])
    assert updated["labels"] == [1] * 3 + [2] * 4
    assert updated["sizes"] == [0, 63, 74, 0]
    assert updated["centers"][2] == pytest.approx(PLACES["c"], abs=1)
    predicted = post(client, f"/models/{updated['model_id']}/predict", query=[PLACES["c"]])
    assert predicted["predictions"] == [2]


def test_a_subcluster_that_an_update_adds_gets_an_unused_number(client):
    old, _ = fit(client, fields=k(3), a=90, b=80, c=70)
    new, _ = fit(client, "birch", 1, old, k(None, threshold=4), a=70, b=60)
    updated = post(client, f"/models/{new['model_id']}/update", data=blobs(2, e=3)[0])
    assert (updated["labels"], updated["sizes"]) == ([3] * 3, [70, 60, 0, 3])


def test_the_id_follows_the_model_that_an_alias_stands_for(client):
    first, _ = fit(client, fields=k(2), a=90, b=80)
    second, _ = fit(client, fields=k(2), a=80, b=90)
    request = {"data": blobs(5, a=50, b=50)[0]}
    for old, label in (first, 0), (second, 1):
        ok(client.put("/aliases/last-month", json={"model_id": old["model_id"]}))
        by_alias = post(client, "/kmeans/fit", previous="last-month", **request)
        assert (by_alias["cached"], by_alias["labels"][0]) == (False, label)
        again = post(client, "/kmeans/fit", **by_alias["params"], **request)
        assert again["labels"] == by_alias["labels"]
        assert post(client, "/kmeans/fit", previous=old["model_id"], **request)["cached"]


def test_what_cannot_be_carried_on_is_refused(client):
    assert "no clusters" in refusal(client, "/kmeans/fit", data="iris", previous="example-knn")
    assert "`previous`" in refusal(client, "/kmeans/fit", 404, data="iris", previous="nothing")
    assert "`previous`" in refusal(client, "/kmeans/fit", data="iris", init="previous")
    other = post(client, "/kmeans/fit", data=[{"x": 1}, {"x": 2}], n_clusters=2)["model_id"]
    response = client.post("/kmeans/fit", json={"data": "iris", "previous": other})
    assert problem(response, 422)["code"] == "nothing_in_common"


def shoppers(numbers, plans=("basic", "plus", "pro")):
    """Records in three segments, which only the plan tells well apart. Each id is one person."""
    records = []
    for number in numbers:
        rng, segment = np.random.default_rng(number), number % 3
        age, spend = rng.normal([40 + 2 * segment, 500 - 20 * segment], [8, 90]).tolist()
        records.append({"id": f"c{number}", "age": age, "spend": spend, "plan": plans[segment]})
    return records


def segments(client, records, old=None, **fields):
    sent = {"ids": "id", "include": ["plan"], "feature_weights": {"plan": 3}}
    sent |= {"previous": old["model_id"]} if old else k(3)
    sent |= {"include": None} if "features" in fields else {}
    return post(client, "/kmeans/fit", data=records, **sent | fields)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"scale": "robust"},
        {"features": ["plan", "spend"]},
        {"features": ["spend", "plan", "age", "visits"]},
        {"column_types": {"age": "category"}, "features": ["age", "plan"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("with_ids", [True, False])
def test_rows_keep_their_number_whatever_became_of_the_columns(client, fields, with_ids):
    old = segments(client, shoppers(range(300)))
    records = shoppers(range(61, 362), plans=("Basic", "a new name", "pro"))
    for number, record in enumerate(records):
        record |= {"age": round(record["age"], -1)} | ({"visits": number % 7} if fields else {})
        record |= {} if with_ids else {"id": f"other {number}"}
    new = segments(client, records, old, **fields)
    assert new["labels"][:239] == old["labels"][61:]
    changes = new["transitions"]
    assert (changes["basis"], changes["n_kept"]) == (("ids", 239) if with_ids else ("model", 301))
    assert (changes["continued"], changes["n_moved"]) == ([0, 1, 2], 0)


def test_kmeans_starts_from_the_old_centres_in_the_callers_units(client):
    old = segments(client, shoppers(range(300)))
    records = shoppers(range(300, 500), plans=("basic", "zinc", "pro"))
    fields = {"features": ["plan", "spend", "age"], "scale": "minmax", "return_history": True}
    new = segments(client, records, old, **fields)
    assert (new["params"]["init"], new["params"]["n_clusters"]) == ("previous", 3)
    for start, centre in zip(new["history"][0], old["centers"], strict=True):
        names = [name.replace("plus", "zinc") for name in old["features"]]
        found, expected = zip(new["features"], start, strict=True), zip(names, centre, strict=True)
        assert dict(found) == pytest.approx(dict(expected))


def test_a_note_names_a_column_whose_weight_has_changed(client):
    old, records = segments(client, shoppers(range(300))), shoppers(range(60, 360))
    assert not any("scaling weighs" in note for note in segments(client, records, old)["notes"])
    new = segments(client, records, old, feature_weights={"plan": 3, "age": 0.3})
    assert any('scaling weighs "age" very' in note for note in new["notes"])


def test_a_warm_start_keeps_the_robust_units_of_columns_that_are_alike(client):
    def table(share, factor=1):
        """The quartiles of `calls` jump once a quarter of the rows have any."""
        calls = np.where(np.arange(400) < 400 * share, 1 + np.arange(400) % 8 * 10, 0)
        spend = np.random.default_rng(0).normal(500, 90, 400) * factor
        return [{"calls": int(a), "spend": b} for a, b in zip(calls, spend, strict=True)]

    def share_of_calls(data, **fields):
        reply = post(client, "/kmeans/fit", data=data, n_clusters=3, **fields)
        assert reply["params"]["scale"] == "robust"
        return reply["columns"]["calls"]["share"], reply["model_id"]

    before, old = share_of_calls(table(0.24), scale="robust")
    afresh, _ = share_of_calls(table(0.27), scale="robust", previous=old, init="k-means++")
    assert afresh > 2 * before
    assert share_of_calls(table(0.27), previous=old)[0] == pytest.approx(before, rel=0.2)
    assert share_of_calls(table(0.27, 1000), previous=old)[0] == pytest.approx(before, rel=0.2)


def test_flows_count_the_returning_rows_that_moved(client):
    old = segments(client, shoppers(range(300)))
    records = shoppers(range(30, 330))
    for record in records[:21:3]:
        record["plan"] = "pro"
    new = segments(client, records[::-1], old)
    pairs = Counter(zip(old["labels"][30:], new["labels"][::-1], strict=False))
    changes = new["transitions"]
    assert {(flow["from"], flow["to"]): flow["rows"] for flow in changes["flows"]} == pairs
    assert (changes["n_kept"], changes["n_moved"]) == (263, 7)


def test_ids_that_are_only_row_numbers_are_set_aside(client):
    old, records = segments(client, shoppers(range(300))), shoppers(range(300))
    order = np.random.default_rng(0).permutation(300).tolist()
    new = segments(client, [records[at] | {"id": f"c{n}"} for n, at in enumerate(order)], old)
    assert new["labels"] == [old["labels"][at] for at in order]
    assert new["transitions"]["basis"] == "model"
    assert any("named other rows" in note for note in new["notes"])


@pytest.mark.parametrize("names", [("x", "y"), ("east", "north")])
def test_ids_carry_the_numbers_where_the_old_model_cannot(client, names):
    rows = np.array(blobs(a=50, b=40, c=30)[0])
    ids = [f"r{number}" for number in range(120)]
    old = post(client, "/kmeans/fit", data=[{"x": x, "y": y} for x, y in rows], ids=ids, **k(3))
    other_units = [dict(zip(names, row, strict=True)) for row in rows[40:] * -1000 + 5e5]
    new = post(client, "/kmeans/fit", data=other_units, ids=ids[40:], previous=old["model_id"])
    assert new["labels"] == old["labels"][40:]


def test_auto_keeps_the_algorithm_until_the_clusters_change(client):
    old, _ = fit(client, fields=k(2), far=200, a=60, b=90)
    same, _ = fit(client, "auto", 1, old, far=200, a=60, b=90)
    assert (same["algorithm"], same["n_clusters"]) == ("kmeans", 2)
    assert fit(client, "auto", 1, old, k("auto"), far=200, a=60, b=90)[0]["n_clusters"] == 3
    grown, numbers = fit(client, "auto", 1, old, far=200, b=90, e=80)
    assert (grown["n_clusters"], numbers) == (3, {"far": 0, "b": 1, "e": 2})
    assert any(
        "`n_clusters`" in n for n in fit(client, "kmeans", 1, old, far=200, b=90, e=80)[0]["notes"]
    )


@pytest.mark.parametrize("metric", ["haversine", "cosine", "chebyshev", "hamming", "jaccard"])
def test_other_metrics_leave_the_same_gaps(client, metric):
    def agnes(**sizes):
        codes = {"a": (1, 0), "b": (0, 1), "c": (1, 1)}
        data = [codes[name] for name, size in sizes.items() for _ in range(size)]
        return {"data": data, "metric": metric, "linkage": "average", "n_clusters": len(sizes)}

    old = post(client, "/agnes/fit", **agnes(a=5, b=4, c=3))
    new = post(client, "/agnes/fit", **agnes(a=3, c=4), previous=old["model_id"])
    assert new["sizes"] == [3, 0, 4]
    reply = post(client, f"/models/{new['model_id']}/transform", query=[[1, 0]])
    assert reply["center_distances"][0][:2] == [0, None]


@pytest.mark.parametrize("algorithm", ["kmeans", "agnes", "hdbscan"])
def test_profiles_maps_and_pictures_pass_over_the_gaps(client, algorithm):
    places = {"metric": "haversine"} | ({"linkage": "average"} if algorithm == "agnes" else {})
    old, _ = fit(client, fields=k(4, metric="haversine"), a=90, b=80, c=70, d=60)
    request = {"data": blobs(1, b=60, c=70)[0], "previous": old["model_id"], **k(2), **places}
    new = post(client, f"/{algorithm}/fit", **request, return_profile=True)
    path, sizes = f"/models/{new['model_id']}", [(1, new["sizes"][1]), (2, new["sizes"][2])]
    for profile in new["profile"], post(client, f"{path}/profile", data=request["data"])["profile"]:
        assert [
            (each["cluster"], each["size"]) for each in profile if each["cluster"] >= 0
        ] == sizes

    def sent(media_type):
        reply = client.post(f"/{algorithm}/fit", json=request, headers={"accept": media_type})
        assert reply.status_code == 200, reply.text
        return reply

    features = sent("application/geo+json").json()["features"]
    assert {each["properties"]["cluster"] for each in features} - {-1} == {1, 2}
    assert "nan" not in re.findall(r"\w+", sent("text/html").text.lower())
    for kind in "clusters", "silhouette", "history" if algorithm == "kmeans" else "dendrogram":
        picture = client.get(
            f"{path}/plot", params={"kind": kind}, headers={"accept": "image/svg+xml"}
        )
        legend = set(re.findall(r"\b(\d) \((\d+)\)", picture.text))
        assert legend == {(str(number), str(size)) for number, size in sizes}, kind


def test_the_list_of_models_counts_no_vanished_number(serve):
    client = serve()
    old, _ = fit(client, fields=k(3), a=90, b=80, c=70)
    new, _ = fit(client, seed=1, previous=old, fields=k(2), a=60, c=70)
    listed = {each["model_id"]: each["n_clusters"] for each in ok(client.get("/models"))["models"]}
    assert (len(new["sizes"]), listed[new["model_id"]]) == (3, 2)
