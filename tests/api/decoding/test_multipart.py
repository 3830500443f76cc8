"""Multipart forms: their limits, their memory, and those that are damaged."""

import io
from contextlib import ExitStack
from pathlib import Path

import pytest
from starlette.datastructures import Headers

from nearkin.api.decoding import multipart
from tests.helpers import ok, problem

FORM = {"Content-Type": "multipart/form-data; boundary=b"}
END = b"--b--\r\n"


def part(disposition, content, more=b""):
    return b"--b\r\nContent-Disposition: form-data; %b%b\r\n\r\n%b\r\n" % (
        disposition,
        more,
        content,
    )


TABLE = part(b'name="data"; filename="t.csv"', b"w,h\n1,9\n9,1\n")


def test_a_form_that_is_cut_short_anywhere_is_refused(client):
    whole = TABLE + END
    for length in range(len(whole) - 2):
        reply = client.post("/datasets", content=whole[:length], headers=FORM)
        assert "cut short" in problem(reply, 400)["detail"]
    ok(client.post("/datasets", content=whole[:-2], headers=FORM))


@pytest.mark.parametrize(
    ("body", "headers", "said"),
    [
        (TABLE + END, {"Content-Type": "multipart/form-data"}, "boundary"),
        (b"w,h\n1,9\n", FORM, "multipart form"),
        (part(b'filename="t.csv"', b"1") + END, FORM, "name"),
        (TABLE + part(b'name="ids"', b"gr\xf6\xdfe") + END, FORM, "utf-8"),
    ],
)
def test_a_malformed_form_names_the_cause(client, body, headers, said):
    assert said in problem(client.post("/datasets", content=body, headers=headers), 400)["detail"]


@pytest.mark.parametrize("extra", [TABLE, part(b'name="ids"', b"w")])
def test_files_and_fields_are_limited(client, monkeypatch, extra):
    monkeypatch.setattr(multipart, "MAX_FIELDS", 16)
    reply = client.post("/datasets", content=extra * 17 + END, headers=FORM)
    assert problem(reply, 413)["code"] == "too_large"


def test_a_text_field_is_bounded_by_the_memory_budget_alone(client, serve):
    body = part(b'name="data"', b"[[1], [2]]".ljust(3_000_000)) + END
    ok(client.post("/datasets", content=body, headers=FORM))
    reply = serve(max_memory="8MiB").post("/datasets", content=body, headers=FORM)
    assert problem(reply, 413)["detail"].startswith("Reading the form")


def test_a_file_keeps_its_charset_and_an_empty_file_input_is_ignored(client):
    kind = b"\r\nContent-Type: text/csv; charset=cp1251"
    body = part(b'name="data"; filename="t"', "вес,h\n1,9\n9,1\n".encode("cp1251"), kind)
    body += part(b'name="target"; filename=""', b"")
    reply = client.post("/knn/fit?n_neighbors=1", content=body + END, headers=FORM)
    assert ok(reply)["features"] == ["вес", "h"]


@pytest.mark.parametrize("chunk", [1, 2, 3, 5, 7, 64])
def test_files_are_found_wherever_the_chunks_end(monkeypatch, chunk):
    monkeypatch.setattr(multipart, "_CHUNK", chunk)
    contents = [
        b"",
        b"\r",
        b"\r\n--",
        b"--bx",
        b"\r\n--bx\r\n-",
        b"a\r\n--b-\r\n",
        bytes(range(256)),
    ]
    body = b"".join(part(b'name="data"; filename="t"', content) for content in contents) + END
    with ExitStack() as files:
        entries = multipart.read_multipart(io.BytesIO(body), Headers(FORM), files)
        for (_, upload), content in zip(entries, contents, strict=True):
            assert upload.size == len(content)
            assert upload.rewound().read(2) + upload.file.read() == content
            assert Path(upload.path()).read_bytes() == content
