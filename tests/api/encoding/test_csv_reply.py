"""Results for a spreadsheet."""

import csv
import io

from tests.samples import AS_CSV


def read(reply):
    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    return list(csv.reader(io.StringIO(reply.content.decode("utf-8-sig"), newline="")))


def test_formulas_stay_text_and_numbers_stay_numbers(client):
    ids = ["=1+1", "+a", " @b", "-1", "0001", 'x,"y"\nz', "a;=1", "é"]
    data = [{"=key": key, "size": 100 * row - 0.5} for row, key in enumerate(ids)]
    body = {"data": data, "ids": "=key", "keep": ["size"], "eps": 1}
    reply = client.post("/dbscan/fit", json=body, headers=AS_CSV)
    header, *rows = read(reply)
    assert header[1:] == ["size", "label"]
    assert not header[0].startswith("=")
    assert [row[0] for row in rows] == ["'=1+1", "'+a", "' @b", *ids[3:]]
    assert rows[0][1:] == ["-0.5", "-1"]
    assert b'"a;=1"' in reply.content
    assert reply.content.startswith(b"\xef\xbb\xbf")


def test_a_dropped_row_keeps_its_line(client):
    body = {"data": [[0], [9]], "target": ["=a", "b"], "n_neighbors": 1, "missing": "drop"}
    reply = client.post("/knn/predict", json={**body, "query": [[1], [None], [8]]}, headers=AS_CSV)
    assert [row[0] for row in read(reply)] == ["prediction", "'=a", "", "b"]


def test_notes_with_any_text_fit_in_a_header(client):
    body = {"data": [["a"], ["b"]], "target": [1, 2], "features": ["x0"], "n_neighbors": 1}
    reply = client.post("/knn/predict", json={**body, "query": [["雪\r\nX: 1"]]}, headers=AS_CSV)
    assert "\\u96ea\\r\\nX: 1" in reply.headers["Nearkin-Notes"]
    assert client.get(f"/models/{reply.headers['Nearkin-Model-Id']}").status_code == 200


def test_many_rows_equal_the_json_reply(client):
    blobs = client.post("/datasets", json={"blobs": {"n_samples": 40_000}}).json()["dataset_id"]
    body = {"data": blobs, "n_clusters": 3, "return_distances": True}
    expected = client.post("/kmeans/fit", json=body).json()
    _, *rows = read(client.post("/kmeans/fit", json=body, headers=AS_CSV))
    assert [int(label) for label, _ in rows] == expected["labels"]
    assert [float(distance) for _, distance in rows] == expected["distances"]
