"""Which reader a file gets, whatever it is called."""

import bz2
import pickle

import numpy as np
import pandas as pd
import pytest

from tests.readers.files import described, npy, saved, upload

ROWS = [[1.5, 2], [3, 4]]


@pytest.mark.parametrize("name", ["blob", "a.txt", "a.csv"])
def test_a_format_is_known_by_its_first_bytes(client, name):
    for content in str(ROWS), "\n".join(map(str, ROWS)), npy(ROWS), pd.DataFrame(ROWS).to_parquet():
        assert upload(client, name, content).json() == described(client, ROWS)


@pytest.mark.parametrize("header", ["[mm],[kg]", "PAR1,PAR2", "{a},{b}", "@a,@b", "<a>,<b>"])
def test_a_header_is_not_taken_for_another_format(client, header):
    assert upload(client, "blob", f"{header}\n1,2\n3,4\n").json()["columns"] == header.split(",")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("% trees\n\n@RELATION r\n@attribute a numeric\n@data\n1\n", "ARFF"),
        ("+1 1:0.5 7:1\n-1 2:3e-2\n", "LIBSVM"),
        ("<!DOCTYPE html><html></html>", "HTML"),
        (saved(lambda file: np.savez(file, a=ROWS)), ".npz"),
        (bz2.compress(b"a\n1\n"), "bzip2"),
        (pickle.dumps(ROWS), "pickle"),
    ],
    ids=lambda value: value if len(value) < 7 else "",
)
def test_a_known_format_that_is_not_read_is_named(client, content, said):
    reply = upload(client, "table", content)
    assert (reply.status_code, reply.json()["code"]) == (415, "unsupported_format")
    assert said in reply.json()["detail"]
    assert "Parquet" in reply.json()["detail"]
