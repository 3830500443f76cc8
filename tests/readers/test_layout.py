"""Headers of two rows."""

import pandas as pd
import pytest

from tests.readers.files import as_split, upload, xlsx

ROWS = [[f"s{n}", 1.5 + n, 20, 3.25, 40 + n] for n in range(6)]
UPPER = ["Store", "Sales", None, "Returns", None]


def names(*labels):
    return ["Store", *(f"{group} {label}" for group in ("Sales", "Returns") for label in labels)]


@pytest.mark.parametrize("labels", [(2022, 2023), (1, 2), (0.5, 1.5), ("Q1", "Q2")])
def test_a_second_header_row_divides_the_names_above_it(client, labels):
    expected = as_split(client, names(*labels), ROWS)
    sheet = xlsx(Data=[["Shops"], [], UPPER, [None, *labels, *labels], *ROWS])
    assert upload(client, "a.xlsx", sheet).json() == expected
    frame = pd.DataFrame(ROWS).set_index(0).rename_axis("Store")
    frame.columns = pd.MultiIndex.from_product([["Sales", "Returns"], labels])
    assert upload(client, "a.csv", frame.to_csv()).json() == expected


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (["name", "born", "died"], [[None, 1901, 1980], ["b", 1920, 1999], ["c", 1950, None]]),
        (["name", "x", "x"], [["a", 1, 2], ["b", 3, 4], ["c", 5, 6]]),
        (["name", "x", "y"], [[None, 1, 1], ["b", 3, 4], ["c", 5, 6]]),
    ],
)
def test_a_first_row_of_data_is_no_second_header(client, header, rows):
    sheet = xlsx(Data=[header, *rows])
    assert upload(client, "a.xlsx", sheet).json() == as_split(client, header, rows)
