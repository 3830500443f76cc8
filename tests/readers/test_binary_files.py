"""NumPy, Parquet and xlsx files."""

import io
import tempfile
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

RECORDS = [
    {"name": "a", "size": 1.5, "count": 3, "ripe": True},
    {"name": "b", "size": None, "count": 4, "ripe": False},
    {"name": None, "size": 0.1 + 0.7, "count": -5, "ripe": True},
]


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def npy(array):
    return saved(lambda file: np.save(file, array))


def parquet(table, **options):
    return saved(lambda file: pq.write_table(table, file, compression="zstd", **options))


def xlsx(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(workbook.save)


def rewritten(workbook, change):
    def write(file):
        old = zipfile.ZipFile(io.BytesIO(workbook))
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))

    return saved(write)


def upload(client, name, content, **fields):
    file = (name, content, "application/octet-stream")
    return client.post("/datasets", files={"data": file}, data=fields)


def described(client, data):
    reply = client.post("/datasets", json={"data": data})
    assert reply.status_code == 200
    return reply.json()


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", "i8", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_any_number_type_and_order(client, dtype, order):
    array = np.array([[1, 2, 3], [4, 5, 6]], dtype=dtype, order=order)
    assert upload(client, "a.npy", npy(array)).json() == described(client, array.tolist())


def test_an_array_with_named_fields_or_blanks(client):
    array = np.array([("a", 1.5), ("b", np.nan)], dtype=[("name", "U3"), ("size", "f8")])
    records = [{"name": "a", "size": 1.5}, {"name": "b", "size": None}]
    assert upload(client, "a.npy", npy(array)).json() == described(client, records)


def test_parquet_keeps_types_blanks_and_embeddings(client):
    records = [
        {**record, "key": 2**60 + row, "vector": [row, 0.5] if row else None}
        for row, record in enumerate(RECORDS)
    ]
    reply = upload(client, "a.parquet", parquet(pa.Table.from_pylist(records)))
    assert reply.json() == described(client, records)
    assert reply.json()["columns"][-2:] == ["vector[0]", "vector[1]"]


@pytest.mark.parametrize(
    "options",
    [
        {"row_group_size": 2},
        {"data_page_version": "2.0", "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": {"name": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_parquet_reads_alike_however_it_was_written(client, options):
    content = parquet(pa.Table.from_pylist(RECORDS), **options)
    assert upload(client, "a.parquet", content).json() == described(client, RECORDS)


def test_parquet_decimals_are_numbers_and_other_types_are_text(client):
    columns = {
        "price": ([Decimal("0.07"), Decimal("1234567.89")], [0.07, 1234567.89]),
        "day": ([date(2026, 1, 5), None], ["2026-01-05", None]),
        "tags": ([["a", "b"], []], ['["a","b"]', "[]"]),
        "kind": (pa.DictionaryArray.from_arrays([2, 0], ["x", "y", "z"]), ["z", "x"]),
        "nothing": ([None, None], [None, None]),
    }
    content = parquet(pa.table({name: sent for name, (sent, _) in columns.items()}))
    rows = list(zip(*(read for _, read in columns.values()), strict=True))
    expected = described(client, {"columns": list(columns), "data": rows})
    assert upload(client, "a.parquet", content).json() == expected


def test_a_damaged_parquet_file_is_read_or_refused(client):
    whole, random = WHOLE["a.parquet"], np.random.default_rng(0)
    for position in random.integers(len(whole), size=150):
        content = bytearray(whole)
        content[position] = random.integers(256)
        assert upload(client, "a.parquet", bytes(content)).status_code in (200, 400, 413, 422)


def test_a_data_frames_index_is_no_feature(client):
    frame = pd.DataFrame({"a": [1.0, 2, 3]}, index=[70, 10, 40])
    for name, write in (
        ("a.parquet", frame.to_parquet),
        ("a.xlsx", frame.to_excel),
        ("a", frame.to_csv),
    ):
        reply = client.post(
            "/knn/fit", files={"data": (name, saved(write))}, data={"n_neighbors": 1}
        )
        assert reply.json()["features"] == ["a"]


def test_a_sheet_is_found_by_name_or_place_below_its_title(client):
    rows = [["Harvest"], [], list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]
    workbook = xlsx(Notes=[["Read me"]], Fruit=rows)
    assert '"Notes", "Fruit"' in upload(client, "a.xlsx", workbook).json()["detail"]
    assert '"Notes", "Fruit"' in upload(client, "a.xlsx", workbook, sheet="Nuts").json()["detail"]
    for sheet in ("fruit", "1"):
        assert upload(client, "a.xlsx", workbook, sheet=sheet).json() == described(client, RECORDS)


def test_a_spreadsheet_error_is_named_and_not_taken_for_a_blank(client):
    workbook = xlsx(Data=[["a", "b"], [1, 2], [3, "#DIV/0!"], [5, 6]])
    reply = client.post("/knn/fit", files={"data": ("a.xlsx", workbook)}, data={"missing": "drop"})
    assert 'row 1 (line 3) is "#DIV/0!"' in reply.json()["detail"]


WHOLE = {
    "a.npy": npy(np.ones((50, 3))),
    "a.parquet": parquet(pa.Table.from_pylist(RECORDS)),
    "a.xlsx": xlsx(Data=[["a"], [1]]),
}


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_file_that_was_cut_short_is_unreadable(client, name, share):
    content = WHOLE[name]
    assert upload(client, name, content[: int(share * len(content))]).status_code == 400


@pytest.mark.parametrize(
    ("array", "said"),
    [
        (np.array([[1, None]], dtype=object), "nothing is unpickled"),
        (np.ones((2, 2), dtype=complex), "complex"),
        (np.ones((2, 2, 2)), "(2, 2, 2)"),
        (np.ones((0, 2)), "(0, 2)"),
        (np.array([[1, 2], [3, np.inf]]), 'Row 1 of column "x1"'),
    ],
)
def test_an_array_that_is_no_table(client, array, said):
    reply = upload(client, "a.npy", npy(array))
    assert reply.status_code == 422
    assert said in reply.json()["detail"]


def bombs():
    small = xlsx(Data=[["a", "b"], [1, 2]])
    far = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    one_long_word = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 50_000])
    yield "far.xlsx", rewritten(small, lambda xml: xml.replace(b"</sheetData>", far))
    yield "padded.xlsx", rewritten(small, lambda xml: xml + b" " * 30_000_000)
    yield "zeros.parquet", parquet(pa.table({"a": np.zeros(20_000_000, np.int8)}))
    yield "words.parquet", parquet(pa.table({"a": one_long_word}))
    nested = pa.ListArray.from_arrays([0, len(one_long_word)], one_long_word)
    yield "nested.parquet", parquet(pa.table({"a": nested}))
    repeats = pa.chunked_array([pa.array(["x" * 50_000] * 100)] * 80)
    prefixes = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    yield "prefixes.parquet", parquet(pa.table({"a": repeats}), **prefixes)


def test_a_small_file_that_unpacks_past_the_limit(serve, monkeypatch, tmp_path_factory):
    files = dict(bombs())
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    client = serve(max_memory="256MiB")
    for name, content in files.items():
        assert len(content) < 2**20
        reply = upload(client, name, content)
        assert (name, reply.status_code, reply.json()["code"]) == (name, 413, "memory_limit")
    assert upload(client, "a.parquet", WHOLE["a.parquet"]).status_code == 200
    assert not list(folder.iterdir())
