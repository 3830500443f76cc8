"""k-NN tunes itself when a request states nothing of its distance or its vote."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, r2_score

from nearkin.runtime.threads import set_threads, thread_count
from tests.helpers import post, refusal
from tests.learnable_tables import graded, houses

HOUSES, NEW = houses(600), houses(400, seed=1)
GRADED, UNGRADED = graded(600), graded(400, seed=1)
PRICES = {"data": HOUSES, "target": "price"}
GRADES = {"data": GRADED, "target": "grade"}


def is_learnt(reply):
    return reply["params"].get("feature_weights") == "auto"


def test_amounts_are_predicted_far_better_than_by_the_plain_model(client):
    learnt = post(client, "/knn/predict", **PRICES, query=NEW)
    plain = post(client, "/knn/predict", **PRICES, query=NEW, n_neighbors="auto")
    assert (is_learnt(learnt), is_learnt(plain)) == (True, False)
    assert r2_score(NEW["price"], learnt["predictions"]) > 0.97
    assert r2_score(NEW["price"], plain["predictions"]) < 0.9


def test_probabilities_are_sharp_and_decide_the_class(client):
    reply = post(client, "/knn/predict", **GRADES, query=UNGRADED, return_probabilities=True)
    shares = np.array(reply["probabilities"])
    assert shares.sum(axis=1) == pytest.approx(1)
    assert reply["predictions"] == [reply["classes"][code] for code in shares.argmax(axis=1)]
    assert log_loss(UNGRADED["grade"], shares) < 0.25


def test_columns_tell_which_matter(client):
    columns = post(client, "/knn/fit", **PRICES)["columns"]
    ranked = sorted(columns, key=lambda name: -columns[name]["weight"])
    assert set(ranked[:3]) == {"area", "town", "age"}
    assert sum(columns[name]["share"] for name in ranked[:3]) > 0.95
    assert sum(each["share"] for each in columns.values()) == pytest.approx(1, abs=1e-3)


def test_a_column_that_the_trend_accounts_for_weighs_most(client):
    rows = np.random.default_rng(0).normal(size=(1500, 4))
    target = 3 * rows[:, 0] + rows[:, 1] * rows[:, 2]
    fields = {"data": rows.tolist(), "target": target.tolist(), "feature_weights": "auto"}
    weights = [each["weight"] for each in post(client, "/knn/fit", **fields)["columns"].values()]
    # The product has a variance of 1, which its two columns share; the first column has 9.
    assert weights == pytest.approx([1, np.sqrt(0.5 / 9), np.sqrt(0.5 / 9), 0], abs=0.07)


def test_columns_that_matter_only_together_are_found_among_many(client):
    rows = np.random.default_rng(0).normal(size=(1500, 8))
    target = (rows[:, 0] * rows[:, 1] > 0).tolist()
    fields = {"data": rows[:1000].tolist(), "target": target[:1000], "query": rows[1000:].tolist()}
    reply = post(client, "/knn/predict", feature_weights="auto", **fields)
    assert np.mean(np.equal(reply["predictions"], target[1000:])) > 0.93


def test_of_very_many_columns_the_telling_ones_are_kept(client):
    rows = np.random.default_rng(0).normal(size=(300, 200))
    target = (rows[:, 150] + np.abs(rows[:, 7])).tolist()
    fields = {"data": rows[:200].tolist(), "target": target[:200], "query": rows[200:].tolist()}
    reply = post(client, "/knn/predict", feature_weights="auto", **fields)
    assert r2_score(target[200:], reply["predictions"]) > 0.8


@pytest.mark.parametrize(
    "stated",
    [
        {"n_neighbors": 5},
        {"weights": "uniform"},
        {"metric": "euclidean"},
        {"scale": "auto"},
        {"feature_weights": {"area": 1}},
    ],
)
def test_a_stated_field_gives_the_textbook_model(client, stated):
    learnt, reply = post(client, "/knn/fit", **PRICES), post(client, "/knn/fit", **PRICES, **stated)
    assert not is_learnt(reply)
    assert (reply["params"]["n_neighbors"], reply["params"]["weights"]) == (5, "uniform")
    assert reply["model_id"] != learnt["model_id"]


def test_an_embedding_saved_as_columns_is_searched_as_the_vector_that_it_is(client):
    rows = np.random.default_rng(0).normal(size=(120, 64))
    target, names = (rows[:, 0] > 0).tolist(), [f"e{column}" for column in range(64)]
    unit = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).round(4)
    fits = [
        post(client, "/knn/fit", data={"columns": names, "data": each.tolist()}, target=target)
        for each in (unit, rows)
    ]
    assert list(map(is_learnt, fits)) == [False, True]
    assert fits[0]["params"]["scale"] == "none"


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_category_of_many_values_does_not_pass_for_an_embedding(client, one_hot):
    rng = np.random.default_rng(0)
    towns, rates = rng.integers(70, size=900), rng.uniform(0, 0.05, 900)
    data = {"rate": rates.tolist(), "price": (100 * rates + towns % 3).tolist()}
    if one_hot:
        data |= {f"town {town}": (1 * (towns == town)).tolist() for town in range(70)}
    else:
        data["town"] = [f"town {town}" for town in towns]
    assert is_learnt(post(client, "/knn/fit", data=data, target="price"))


def test_bare_arrays_vectors_and_tiny_tables_stay_plain(client):
    rows = np.random.default_rng(0).normal(size=(100, 3)).tolist()
    target = [row[0] for row in rows]
    for data in (rows, [{"embedding": row} for row in rows]):
        assert not is_learnt(post(client, "/knn/fit", data=data, target=target))
        assert is_learnt(post(client, "/knn/fit", data=data, target=target, feature_weights="auto"))
    tiny = post(client, "/knn/fit", data=houses(30), target="price", feature_weights="auto")
    assert not is_learnt(tiny)
    assert any("fewer than 50 rows" in note for note in tiny["notes"])


def test_the_plain_model_is_kept_where_it_predicts_better(client):
    """Each class is two opposite points in 300 columns: all count alike, and none tells alone."""
    rng = np.random.default_rng(0)
    codes, centres = rng.integers(4, size=200), rng.normal(size=(4, 300))
    rows = centres[codes] * rng.choice([-1, 1], (200, 1)) + 2 * rng.normal(size=(200, 300))
    fields = {"data": rows.tolist(), "target": codes.tolist(), "query": centres.tolist()}
    reply = post(client, "/knn/predict", feature_weights="auto", **fields)
    assert not is_learnt(reply)
    assert any("did not predict better" in note for note in reply["notes"])
    assert reply["predictions"] == [0, 1, 2, 3]
    assert post(client, "/knn/predict", **fields, **reply["params"])["params"] == reply["params"]


@pytest.mark.parametrize("fields", [PRICES, GRADES, GRADES | {"class_weight": "balanced"}])
def test_params_and_any_thread_count_give_the_same_model(client, fields):
    fields = fields | {"query": NEW, "return_neighbors": True, "store": False}
    first, threads = post(client, "/knn/predict", **fields), thread_count()
    assert post(client, "/knn/predict", **fields | first["params"]) == first
    try:
        for count in (1, 5):
            set_threads(count)
            assert post(client, "/knn/predict", **fields) == first
    finally:
        set_threads(threads)


def test_a_stated_default_beside_auto_is_another_model(client):
    fields = PRICES | {"feature_weights": "auto"}
    assert post(client, "/knn/fit", **fields)["params"]["weights"] == "exponential"
    assert post(client, "/knn/fit", **fields, weights="uniform")["params"]["weights"] == "uniform"


def test_what_is_stated_beside_auto_is_kept(client):
    stated = {"n_neighbors": 7, "weights": "uniform", "metric": "manhattan"}
    reply = post(client, "/knn/predict", **PRICES, query=NEW, feature_weights="auto", **stated)
    assert reply["params"].items() >= (stated | {"feature_weights": "auto"}).items()
    assert r2_score(NEW["price"], reply["predictions"]) > 0.95


@pytest.mark.parametrize(
    ("path", "more"),
    [("/knn/fit", {}), ("/kmeans/fit", {}), ("/knn/fit", {"target": "price", "metric": "cosine"})],
)
def test_auto_is_refused_where_nothing_can_be_learnt(client, path, more):
    assert "is for k-NN with a" in refusal(
        client, path, data=HOUSES, feature_weights="auto", **more
    )


def test_a_stored_model_predicts_each_row_alike_alone_and_after_a_restart(serve):
    more = {"quantiles": [0.2, 0.8], "return_neighbors": True}
    whole = post(serve(), "/knn/predict", **PRICES, query=NEW, **more)
    route, restarted = f"/models/{whole['model_id']}/predict", serve()
    for row in range(3):
        one = post(restarted, route, query=[{name: NEW[name][row] for name in NEW}], **more)
        assert one["predictions"] == [whole["predictions"][row]]
        assert one["quantiles"] == [whole["quantiles"][row]]


def test_rows_without_a_vote_teach_nothing(client):
    spoilt = HOUSES | {"price": HOUSES["price"][:500] + [1e6] * 100}
    fields = {"target": "price", "sample_weight": [1] * 500 + [0] * 100, "query": NEW}
    reply = post(client, "/knn/predict", data=spoilt, **fields)
    assert r2_score(NEW["price"], reply["predictions"]) > 0.96


def test_copies_do_not_sharpen_the_vote(client):
    noise = np.random.default_rng(0).normal(size=300).tolist()
    thrice = {name: cells * 3 for name, cells in (houses(300) | {"price": noise}).items()}
    reply = post(client, "/knn/predict", data=thrice, target="price", query=NEW)
    assert np.std(reply["predictions"]) < 0.45


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_units_and_odd_columns_do_no_harm(client, unit):
    def changed(table):
        rows = len(table["area"])
        odd = {"same": [1.5] * rows, "rare": [0.5] * (rows - 1) + [None], "flag": [True] * rows}
        return table | odd | {n: [v * unit for v in table[n]] for n in ("area", "price")}

    query = changed(NEW) | {"town": ["Nowhere", None, *NEW["town"][2:]]}
    reply = post(client, "/knn/predict", data=changed(HOUSES), target="price", query=query)
    assert r2_score(NEW["price"], np.divide(reply["predictions"], unit)) > 0.95


def test_a_table_that_says_nothing_predicts_the_mean(client):
    table = {"same": [1.5] * 80, "kind": ["a"] * 80, "y": [0.5, 1.5] * 40}
    reply = post(client, "/knn/predict", data=table, target="y", query=table)
    assert reply["predictions"] == pytest.approx([1] * 80, abs=0.35)


def test_an_update_adds_rows_in_the_learnt_space(client):
    old = post(client, "/knn/fit", **GRADES)
    batch = {name: cells[:3] * 20 for name, cells in UNGRADED.items()} | {"grade": ["new"] * 60}
    for rows, classes in ((graded(100, seed=2), 3), (batch, 4)):
        new = post(client, f"/models/{old['model_id']}/update", data=rows)
        assert (new["columns"], len(new["classes"])) == (old["columns"], classes)
        assert any("no longer adjusted" in note for note in new["notes"]) == (classes == 4)
        reply = post(client, f"/models/{new['model_id']}/predict", query=rows)
        assert np.mean(np.equal(reply["predictions"], rows["grade"])) > 0.9
        assert client.get(f"/models/{new['model_id']}/plot").status_code == 200


def test_cross_validation_learns_inside_each_fold(client):
    more = {"cv": 3, "return_predictions": True, "return_folds": True}
    reply = post(client, "/evaluate", **PRICES, **more)
    held = np.equal(reply["folds"], 0)
    train, test = (
        {n: np.array(c, object)[k].tolist() for n, c in HOUSES.items()} for k in (~held, held)
    )
    alone = post(client, "/knn/predict", data=train, target="price", query=test)
    assert np.array(reply["predictions"])[held] == pytest.approx(alone["predictions"])
    assert reply["columns"] == post(client, "/knn/fit", **PRICES)["columns"]


def test_leave_one_out_says_that_it_does_not_learn(client):
    reply = post(client, "/evaluate", **PRICES, cv="loo")
    assert reply["scores"] == post(client, "/evaluate", **PRICES, cv="loo", n_neighbors=5)["scores"]
    assert any("scores the plain k-NN" in note for note in reply["notes"])
    assert "each fold" in refusal(client, "/evaluate", **PRICES, cv="loo", feature_weights="auto")


def test_tuning_learns_only_when_asked(client):
    fields = PRICES | {"candidates": [4, 9], "cv": 3}
    plain, learnt = (
        post(client, "/knn/tune", **fields, **m) for m in ({}, {"feature_weights": "auto"})
    )
    assert plain["curve"][0]["score"] < 0.9 < 0.95 < learnt["curve"][0]["score"]
    assert is_learnt(post(client, "/knn/fit", **PRICES, **learnt["best"]))


def odd_table(rng, rows):
    kinds = {
        "tail": np.exp(9 * rng.normal(size=rows)),
        "spike": np.arange(rows) // (rows - 1) * 1e9,
        "close": 1e15 + rng.integers(3, size=rows) / 8,
        "sparse": np.where(np.arange(rows) % 20, None, rng.normal(size=rows)),
        "flag": np.where(rng.random(rows) < 0.2, None, rng.random(rows) < 0.5),
        "pair": rng.choice(["a", "b", None], rows),
        "each": np.char.add("v", np.arange(rows).astype(str)),
        "day": (np.datetime64("2024-01-01") + rng.integers(300, size=rows)).astype(str),
    }
    names = rng.choice(list(kinds), rng.integers(1, 4), replace=False).tolist()
    return {name: kinds[name].tolist() for name in names} | {"fixed": [0.5] * rows}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(30))
def test_any_table_gets_finite_answers(client, seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([50, 51, 130, 1100]))
    table = odd_table(rng, rows)
    fields = {"data": table, "query": table, "features": list(table), "store": False}
    if seed % 3 == 0:
        fields["sample_weight"] = rng.choice([0, 1, 1, 1, 1e6], rows).tolist()
        fields |= {"feature_weights": "auto", "n_neighbors": 20}
    if seed % 2:
        fields |= {"target": np.exp(3 * rng.normal(size=rows)).tolist(), "quantiles": [0.1, 0.9]}
    else:
        target = ["lone", *rng.choice(["a", "b"][: 1 + seed % 4 // 2], rows - 1).tolist()]
        fields |= {"target": target, "return_probabilities": True}
    reply = post(client, "/knn/predict", **fields)
    assert np.isfinite(np.array(reply["quantiles" if seed % 2 else "probabilities"], float)).all()
