"""Embeddings that were saved as text in a cell."""

import numpy as np
import pandas as pd
import pytest

from tests.readers.files import described, saved, upload

SPELLINGS = {
    "JSON": lambda vector: str(vector.tolist()),
    "compact": lambda vector: str(vector.tolist()).replace(" ", ""),
    "NumPy": str,
    "NumPy's scalars": lambda vector: str(list(vector)),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("width", [2, 768])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_column_of_lists_reads_as_it_does_from_json(client, spell, width, delimiter):
    vectors = np.random.default_rng(0).normal(size=(30, width)).round(3)
    cells = [None if row == 2 else spell(vector) for row, vector in enumerate(vectors)]
    columns = {"topic": ["a", "b"] * 15, "size": list(range(30))}
    text = pd.DataFrame({**columns, "v": cells}).to_csv(index=False, sep=delimiter)
    lists = [cell and vector for cell, vector in zip(cells, vectors.tolist(), strict=True)]
    assert upload(client, "a.csv", text).json() == described(client, {**columns, "v": lists})


def test_an_embedding_may_be_the_only_column(client):
    frame = pd.DataFrame({"v": [[1, 2.5], [3, 4], [5, 6]]})
    expected = described(client, frame.to_dict("list"))
    assert upload(client, "a.csv", frame.to_csv(index=False)).json() == expected
    sheet = saved(lambda file: frame.to_excel(file, index=False))
    assert upload(client, "a.xlsx", sheet).json() == expected
    bare = upload(client, "a.csv", frame.to_csv(index=False, header=False)).json()
    assert (bare["n_samples"], bare["columns"]) == (3, ["x0[0]", "x0[1]"])


@pytest.mark.parametrize(
    "odd", ["[1, 2, 3]", "[1]", "[0.1 ... 0.2]", "[a, b]", "[[1], [2]]", '["1", "2"]', "see"]
)
def test_a_column_with_any_other_cell_is_text(client, odd):
    columns = {"a": [1, 2, 3], "v": ["[1, 2]", odd, "[3, 4]"]}
    text = pd.DataFrame(columns).to_csv(index=False)
    assert upload(client, "a.csv", text).json() == described(client, columns)
