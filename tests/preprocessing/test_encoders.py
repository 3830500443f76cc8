"""Categories and dates as blocks of the matrix, and centres as records."""

import numpy as np
import pytest

from tests.helpers import post, problem
from tests.preprocessing.helpers import distances, fit, noted, predict, split

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("scale", ["none", "standard", "minmax"])
@pytest.mark.parametrize("count", [2, 40, 1500])
def test_another_category_is_as_far_as_a_typical_number(client, metric, scale, count):
    codes = np.r_[np.zeros(1500, int), np.arange(count)]
    sizes = np.r_[0, RANDOM.normal(0, 7, len(codes) - 2), 0]
    data = split(size=sizes, kind=[f"k{code}" for code in codes])
    fields = {"include": ["kind"], "scale": scale, "metric": metric}
    found = distances(client, data, [{"size": 0, "kind": "k0"}], **fields)
    deviation = found[1] / abs(sizes[1]) * sizes.std()
    assert found[0] == 0
    assert found[-1] == pytest.approx(2**0.5 * deviation, rel=0.3 if count > 1000 else 1e-9)


def test_rare_categories_win_no_cluster(client):
    spend = np.r_[RANDOM.normal(500, 50, 40), RANDOM.normal(1500, 50, 40)]
    data = split(spend=spend, visits=spend / 100, city=[*"BCD", *"A" * 74, *"EFG"])
    assert post(client, "/kmeans/fit", data=data, include="*")["sizes"] == [40, 40]


def test_a_category_is_the_same_in_any_case_or_spelling(client):
    data = split(zip=["02134", "10001", "02134", "10001"], tier=["Gold", "Iron", "gold", "Iron"])
    assert distances(client, data, [{"zip": 2134, "tier": "GOLD"}]).tolist() == [0, 2, 0, 2]


def test_centres_are_records_that_start_a_fit_by_name(client):
    def customers(*towns):
        return split(
            spend=[1, 2, 3, 101, 102, 103],
            town=towns,
            paid=[True, True, False, False, False, False],
            since=[f"2024-{month}-0{day}" for month in ("01", "07") for day in (1, 2, 3)],
        )

    fields = {"include": "*", "n_clusters": 2}
    old = post(
        client, "/kmeans/fit", data=customers("Ely", "Ely", "Ayr", "Rye", "Rye", "Rye"), **fields
    )
    assert old["named_centers"] == [
        {"spend": pytest.approx(2), "town": "Ely", "paid": True, "since": "2024-01-02"},
        {"spend": pytest.approx(102), "town": "Rye", "paid": False, "since": "2024-07-02"},
    ]
    fields["data"] = customers("Ely", "Ely", "Ely", "Rye", "Rye", "Wem")
    new = post(client, "/kmeans/fit", init=old["named_centers"][::-1], **fields)
    assert new["labels"] == [1, 1, 1, 0, 0, 0]
    assert "by position" not in noted(new)
    assert (
        post(client, "/kmeans/fit", data=fields["data"], **new["params"])["labels"] == new["labels"]
    )
    assert "by position" in noted(post(client, "/kmeans/fit", init=old["centers"], **fields))


def test_a_centre_names_the_commonest_of_very_many_values(client):
    kinds = ["left"] * 600 + ["right"] * 600 + [f"k{row}" for row in range(1200)]
    data = split(x=[0] * 600 + [9] * 600 + [0, 9] * 600, kind=kinds)
    reply = post(client, "/kmeans/fit", data=data, include=["kind"], n_clusters=2)
    assert [centre["kind"] for centre in reply["named_centers"]] == ["left", "right"]


def test_a_query_may_spell_its_dates_in_another_way(client):
    data = split(when=["13/01/2024", "02/03/2024"])
    for when in ("2024-03-01", "1 March 2024", "01/03/2024", 20240301):
        assert distances(client, data, [{"when": when}]).tolist() == [48, 1]
    assert predict(client, data, [{"when": "soon"}])["code"] == "not_a_date"


def test_a_date_that_could_be_read_two_ways_is_asked_about(client):
    data = split(when=["01/02/2024", "03/02/2024"], size=[1, 2])
    assert fit(client, data)["features"] == ["size"]  # it does not count, so it does not matter
    asked = client.post("/knn/fit", json={"data": data, "features": ["when"]})
    assert problem(asked, 422)["code"] == "ambiguous_date"
    query = [{"when": "2024-02-01"}]
    assert distances(client, data, query, features=["when"], day_first=True).tolist() == [0, 2]
    assert distances(client, data, query, features=["when"], day_first=False).tolist() == [30, 30]
