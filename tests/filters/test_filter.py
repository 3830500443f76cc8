"""Each way of sending a filter, and the columns that it can name."""

import pytest

from tests.helpers import ok, outcome, post, refusal

SALES = "ref,sqft,beds,city,tier\n" + "\n".join(
    f"s{row},{900 + 10 * row},{1 + row % 4},{['Davis', 'Galt', ''][row % 3]},{'AB'[row % 2]}"
    for row in range(30)
)
QUERY = "ref,sqft,beds,city,tier\ns0,900,1,Davis,A\ns1,910,2,Galt,B"
FIT = {"ids": "ref", "target": "tier", "features": "sqft", "n_neighbors": "2"}
FILTER = {"where": '{"beds": {"gte": 2}}', "match": "city,tier", "exclude_self": "true"}
EXPECTED = [["s6", "s18"], ["s7", "s13"]]


def fit(client, **fields):
    return ok(client.post("/knn/fit", data=fields, files={"data": ("sales.csv", SALES)}))


def test_with_inline_data_a_filter_needs_no_attributes(client):
    files = {"data": ("sales.csv", SALES), "query": ("new.csv", QUERY)}
    fields = FIT | FILTER | {"return_neighbors": "true"}
    found = ok(client.post("/knn/predict", data=fields, files=files))["neighbors"]
    assert found["ids"] == EXPECTED
    assert found["attributes"] == {"beds": [[3, 3], [4, 2]], "city": [["Davis"] * 2, ["Galt"] * 2]}


def test_csv_has_each_attribute_of_each_neighbour(client):
    files = {"data": ("sales.csv", SALES), "query": ("new.csv", QUERY)}
    fields = {"ids": "ref", "features": "sqft", "n_neighbors": "2", "radius": "10"}
    fields |= {"attributes": "city,beds", "where": '{"beds": {"gte": 2}}'}
    reply = client.post("/knn/predict", data=fields, files=files, headers={"Accept": "text/csv"})
    assert reply.text.splitlines() == [
        "ref,neighbor_1,distance_1,neighbor_2,distance_2,"
        "neighbor_city_1,neighbor_city_2,neighbor_beds_1,neighbor_beds_2",
        "s0,s1,10,,,Galt,,2,",
        "s1,s1,0,s2,10,Galt,,2,3",
    ]


def test_a_bare_file_takes_its_filter_in_the_query_string_also_as_a_job(client):
    path = f"/models/{fit(client, **FIT, attributes=['beds', 'city'])['model_id']}/predict"
    sent = {"content": QUERY, "headers": {"Content-Type": "text/csv"}}
    fields = FILTER | {"return_neighbors": "true"}
    assert ok(client.post(path, params=fields, **sent))["neighbors"]["ids"] == EXPECTED
    job = client.post(path, params=fields | {"async": "true"}, **sent).headers["location"]
    assert ok(outcome(client, job))["neighbors"]["ids"] == EXPECTED


def test_an_attribute_counts_as_it_did_and_its_blanks_drop_no_row(client):
    fields = {"ids": "ref", "missing": "drop"}
    plain, kept = fit(client, **fields), fit(client, **fields, attributes=["beds", "city"])
    assert plain["model_id"] != kept["model_id"]
    assert (kept["features"], kept["n_samples"]) == (plain["features"], 30)
    assert kept["params"]["attributes"] == ["beds", "city"]


def test_columns_without_names_and_roles_sent_as_lists(client):
    fields = {"data": [[0, 1], [1, 2], [2, 1], [3, 2]], "query": [[0, 2]], "n_neighbors": 2}
    fields |= {"target": [5.5, 6.5, 7.5, 8.5], "ids": list("abcd"), "return_neighbors": True}
    for filter, ids in (
        ({"match": ["x1"]}, ["b", "d"]),
        ({"where": {"target": {"gt": 7}}}, ["c", "d"]),
        ({"where": {"id": {"ne": ["a", "b", "c"]}}}, ["d"]),
    ):
        assert post(client, "/knn/predict", **fields, **filter)["neighbors"]["ids"] == [ids]


def test_radius_is_in_the_units_of_the_reported_distances(client):
    fields = {"data": "wine", "query": "wine", "n_neighbors": 3, "scale": "standard"}
    distances = post(client, "/knn/predict", **fields)["neighbors"]["distances"]
    reply = post(client, "/knn/predict", **fields, radius=(radius := distances[0][1]))
    assert reply["neighbors"]["distances"] == [[d for d in row if d <= radius] for row in distances]
    assert any("between scaled columns" in note for note in reply["notes"])


@pytest.mark.parametrize(
    ("algorithm", "filter", "words"),
    [
        ("kmeans", {"radius": 0}, "`radius` is for k-NN"),
        ("knn", {"exclude_self": True}, "needs a model with ids"),
        ("knn", {"where": {"species": "setosa"}}, "has kept no column"),
    ],
)
def test_a_model_that_cannot_be_filtered_says_so(client, algorithm, filter, words):
    path = f"/models/{post(client, f'/{algorithm}/fit', data='iris')['model_id']}/predict"
    assert words in refusal(client, path, query="iris", **filter)
