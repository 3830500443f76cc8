"""NumPy, Parquet, Arrow and xlsx files."""

import io
import subprocess
import tempfile
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nearkin.errors import Cancelled
from nearkin.readers import Upload, read_table
from nearkin.readers.options import FileOptions
from nearkin.runtime.tasks import TaskContext, running
from tests.readers.files import as_split, described, npy, parquet, saved, upload, xlsx

RECORDS = [
    {"name": "a", "size": 1.5, "count": 3, "ripe": True},
    {"name": "b", "size": None, "count": 4, "ripe": False},
    {"name": None, "size": 0.1 + 0.7, "count": -5, "ripe": True},
]


def arrow(table, writer=pa.ipc.new_file, compression="zstd"):
    def write(file):
        options = pa.ipc.IpcWriteOptions(compression=compression)
        with writer(file, table.schema, options=options) as batches:
            batches.write_table(table, max_chunksize=max(2, len(table) // 2))

    return saved(write)


def rewritten(workbook, change):
    def write(file):
        old = zipfile.ZipFile(io.BytesIO(workbook))
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))

    return saved(write)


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
        "map": (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), ['[["a",1]]', None]),
        "nothing": ([None, None], [None, None]),
    }
    content = parquet(pa.table({name: sent for name, (sent, _) in columns.items()}))
    rows = list(zip(*(read for _, read in columns.values()), strict=True))
    expected = described(client, {"columns": list(columns), "data": rows})
    assert upload(client, "a.parquet", content).json() == expected


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_damaged_file_is_read_or_refused(client, name):
    whole, random = WHOLE[name], np.random.default_rng(0)
    for position in random.integers(len(whole), size=150):
        content = bytearray(whole)
        content[position] = random.integers(256)
        assert upload(client, name, bytes(content)).status_code in (200, 400, 413, 422)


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


FRAME = pd.DataFrame({"a": [1.5, 2, 3], "zip": [70, 10, 40], "n": [1, 2, 3], "k": ["x", "y", "x"]})
INDEXED = {
    "joined": pd.concat([FRAME, FRAME]),
    "named": FRAME.set_index("zip"),
    "named range": FRAME.rename_axis("row"),
    "two levels": FRAME.set_index(["k", "n"]),
    "text": FRAME.set_axis(["p", "q", "r"]),
}


@pytest.mark.parametrize("frame", INDEXED.values(), ids=INDEXED)
def test_a_stored_index_reads_as_it_does_from_csv(client, frame):
    expected = upload(client, "a.csv", frame.to_csv()).json()
    assert upload(client, "a.parquet", frame.to_parquet()).json() == expected
    assert upload(client, "a.arrow", arrow(pa.Table.from_pandas(frame))).json() == expected


def test_arrow_files_and_streams_from_any_writer(client):
    records = [{**record, "vector": [row + 0.5, 0.5]} for row, record in enumerate(RECORDS)]
    table, frame = pa.Table.from_pylist(records), pl.DataFrame(records)
    files = [
        arrow(table, writer, compression)
        for writer in (pa.ipc.new_file, pa.ipc.new_stream)
        for compression in (None, "lz4")
    ]
    categorical = frame.cast({"name": pl.Categorical})
    files += map(saved, (frame.write_ipc, frame.write_ipc_stream, categorical.write_ipc))
    files.append(saved(lambda file: categorical.write_ipc(file, compression="zstd")))
    for content in files:
        assert upload(client, "table", content).json() == described(client, records)


def test_lists_of_uneven_lengths_are_text(client):
    content = parquet(pa.table({"a": [1, 2, 3], "tokens": [[1, 2], [3], None]}))
    expected = as_split(client, ["a", "tokens"], [[1, "[1,2]"], [2, "[3]"], [3, None]])
    assert upload(client, "a.parquet", content).json() == expected


def test_dates_arrive_in_iso_8601(client):
    moments = [datetime(2026, 1, 5, 10, 30), datetime(2026, 7, 1, 0, 0, 20)]
    expected = described(client, {"at": [moment.isoformat() for moment in moments]})
    table = pa.table({"at": moments})
    sheet = xlsx(Data=[["at"], *zip(moments)])
    for name, content in (
        ("a.parquet", parquet(table)),
        ("a.arrow", arrow(table)),
        ("a.xlsx", sheet),
    ):
        assert upload(client, name, content).json() == expected
    moment = datetime(2026, 1, 5, 10, 30, 0, 250_000, UTC)
    zoned = pa.table({"at": pa.array([moment], pa.timestamp("ns", "Europe/Paris"))})
    expected = described(client, {"at": ["2026-01-05T10:30:00.25Z"]})
    assert upload(client, "a.parquet", parquet(zoned)).json() == expected


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_an_arrays_field_names_may_be_in_any_script(client):
    names = ["größe", "高", "a\u200bb"]
    array = np.array([(1, 2, 3)], [(name, "f8") for name in names])
    assert upload(client, "a.npy", npy(array)).json()["columns"] == names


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
    "a.arrow": arrow(pa.Table.from_pylist(RECORDS)),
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
    yield "words.arrow", arrow(pa.table({"a": one_long_word}))
    yield "nulls.arrow", arrow(pa.table({"a": pa.nulls(10**9)}))
    zeros = pa.table({"a": pa.chunked_array([np.zeros(2**20)] * 40)})
    yield "zeros.arrow", arrow(zeros)
    yield "zeros.arrows", arrow(zeros, pa.ipc.new_stream)
    views = pl.DataFrame({"a": ["x" * 50_000]})[[0] * 20_000].to_arrow(
        compat_level=pl.CompatLevel.newest()
    )
    yield "views.arrow", arrow(views)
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


def test_a_cancel_kills_the_reader_of_a_workbook(monkeypatch, tmp_path):
    task, children, start = TaskContext(), [], subprocess.Popen

    def start_and_cancel(*arguments, **options):
        children.append(start(*arguments, **options))
        task.cancelled = True
        return children[-1]

    (script := tmp_path / "slow.py").write_text("import time; time.sleep(20)")
    (path := tmp_path / "a.xlsx").write_bytes(xlsx(Data=[["a"], [1]]))
    monkeypatch.setattr("nearkin.readers.workbook._SCRIPT", script)
    monkeypatch.setattr(subprocess, "Popen", start_and_cancel)
    with path.open("rb") as file, running(task), pytest.raises(Cancelled):
        read_table(Upload(file, path.name), FileOptions())
    assert [child.returncode for child in children] == [-9]
