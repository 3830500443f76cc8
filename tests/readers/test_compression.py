"""Files and bodies that are packed with gzip."""

import gzip

import httpx
import pytest

from tests.readers.files import described, upload, xlsx

TABLE = {"a": [1, 3], "b": [2, 4]}
CSV = b"a,b\n1,2\n3,4\n"
FILES = {
    "a.csv": CSV,
    "a.jsonl": b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n',
    "a.xlsx": xlsx(Data=[["a", "b"], [1, 2], [3, 4]]),
}


def post_gzipped(client, coding="gzip", **body):
    request = httpx.Request("POST", "/datasets", **body)
    headers = {"Content-Type": request.headers["Content-Type"], "Content-Encoding": coding}
    return client.post("/datasets", content=gzip.compress(request.read()), headers=headers)


@pytest.mark.parametrize("name", FILES)
def test_a_gzipped_file_reads_as_its_content(client, name):
    packed = gzip.compress(FILES[name])
    assert upload(client, f"{name}.gz", packed).json() == described(client, TABLE)
    assert upload(client, f"{name}.gz", packed[:-9]).status_code == 400


def test_a_body_in_any_encoding_may_be_gzipped(client):
    for body in (
        {"json": {"data": TABLE}},
        {"files": {"data": ("a.csv", CSV)}},
        {"content": CSV, "headers": {"Content-Type": "text/csv"}},
    ):
        assert post_gzipped(client, **body).json() == described(client, TABLE)
    assert post_gzipped(client, "br", json={"data": TABLE}).status_code == 415


def test_gzip_unpacks_to_no_more_than_a_body_may_hold(serve):
    client = serve(max_body="1MiB")
    half = gzip.compress(CSV + b"\n" * 600_000)
    assert upload(client, "a.csv.gz", half).status_code == 200
    for reply in (
        upload(client, "a.csv.gz", 2 * half),
        client.post("/knn/predict", files={"data": ("a.gz", half), "query": ("b.gz", half)}),
        post_gzipped(client, json={"data": " " * 300_000}),
    ):
        assert (reply.status_code, reply.json()["code"]) == (413, "body_too_large")
