"""How quickly, and in how much memory, request bodies become tables."""

import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import psutil

from benchmarks.harness import npy, serving, timed
from benchmarks.plain import plain_service
from nearkin.api.decoding.json_body import read_json
from nearkin.preprocessing.fields import FitSettings, PreparationFields
from nearkin.preprocessing.learning import prepare
from nearkin.readers import Upload, read_table
from nearkin.readers.json_forms import table_of_json
from nearkin.readers.options import FileOptions


def run(bench):
    for name, measure in SECTIONS.items():
        if bench.wants(name):
            measure(bench)


def json_matrix(bench):
    """The body goes to a route that has only to hold the rows: k-NN, not stored."""
    comparison = bench.comparison("A 60 MB JSON matrix, over HTTP")
    server = bench.server
    with plain_service() as plain:
        for shape in ((1_000_000, 3), (100_000, 30), (2_000, 1_536)):
            fields = {"data": _normal(shape), "store": False}
            body = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
            ours, reply = timed(lambda body=body: server.send("/knn/fit", body))
            theirs, expected = timed(lambda body=body: plain.send("/read", body))
            assert reply["n_samples"] == expected["n_samples"]
            comparison.add(f"{shape[0]:,} x {shape[1]:,}", ours, {"FastAPI": theirs}, "same rows")


def csv_reading(bench):
    columns = "Columns", "pandas with pyarrow, s", "Nearkin, s", "Cost"
    bench.table("CSV, 1,000,000 rows, in process", *columns)
    random, rows = np.random.default_rng(0), pd.Series(range(1_000_000))
    floats = pd.DataFrame((100 * random.random((len(rows), 6))).round(5)).add_prefix("f")
    kinds = {
        "6 decimals": floats,
        "6 whole numbers": (100 * floats).astype(int),
        "6 decimals and a class": floats.assign(kind="class " + (rows % 5).astype(str)),
        "6 decimals and a text id": floats.assign(key="c" + rows.astype(str)),
        "6 decimals and an id like 0001": floats.assign(key=rows.astype(str).str.zfill(7)),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, frame in kinds.items():
            frame.to_csv(path, index=False)
            theirs, _ = timed(lambda: pd.read_csv(path, engine="pyarrow"))
            ours, table = timed(lambda: _read(path))
            last = table.names[-1]
            assert table.column(last).tolist() == frame[last].tolist()
            bench.row(name, theirs, ours, f"{ours / theirs:.2f}x")


def preparing(bench):
    """The rows are prepared for k-NN with a target, so that every kind of column counts."""
    columns = "Table", "Reading, s", "Preparing, s", "Of the reading"
    bench.table("Preparing 1,000,000 mixed rows of CSV, in process", *columns)
    settings = FitSettings(PreparationFields(), supervised=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        _customers(1_000_000).to_csv(path, index=False)
        reading, table = timed(lambda: _read(path))
        # A copy of the table has none of the statistics that an earlier run has left on it.
        ours, prepared = timed(lambda: prepare(replace(table), settings, {"target": "churn"}))
    assert len(prepared.preparation.features.columns) == 8
    title = f"an id, 4 numbers, 3 categories and a date, as {prepared.rows.shape[1]} features"
    bench.row(title, reading, ours, f"{ours / reading:.2f}x")


def _customers(rows):
    random = np.random.default_rng(0)
    income = random.lognormal(10, 1.2, rows).round(2)
    columns = {
        "customer_id": np.arange(rows) + 1000,
        "age": random.integers(18, 90, rows),
        "income": np.where(random.random(rows) < 0.03, np.nan, income),
        "score": random.normal(size=rows).round(4),
        "visits": random.poisson(4, rows),
        "city": random.choice([f"City {number}" for number in range(20)], rows),
        "plan": random.choice(["basic", "gold", "pro", ""], rows),
        "member": random.random(rows) < 0.3,
        "since": (np.datetime64("2015-01-01") + random.integers(0, 3000, rows)).astype(str),
        "churn": random.choice(["yes", "no"], rows),
    }
    return pd.DataFrame(columns)


def wide_csv(bench):
    columns = "Table", "numpy.loadtxt, s", "As JSON, s", "Nearkin, s", "Against loadtxt"
    bench.table("Wide CSV, in process", *columns)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for shape in (100_000, 65), (10_000, 768), (5_000, 1_536):
            numbers = _normal(shape).round(6)
            as_json = _json_seconds(path, numbers)
            for name, content, options in _wide_files(numbers):
                path.write_bytes(content)
                theirs, expected = timed(lambda options=options: np.loadtxt(path, **options))
                ours, table = timed(lambda: _read(path))
                assert table.numbers.tobytes() == expected.tobytes()
                title = f"{shape[0]:,} x {shape[1]:,}{name}"
                bench.row(title, theirs, as_json, ours, f"{theirs / ours:.1f}x")


def _json_seconds(path, numbers):
    path.write_bytes(_json(numbers))
    with path.open("rb") as file:
        return timed(lambda: table_of_json(read_json(file, ["data"], 2**30)["data"]))[0]


def _wide_files(numbers):
    """Each with its name, and what numpy.loadtxt must be told."""
    plain, places = _csv(numbers), range(1, 1 + numbers.shape[1])
    yield "", plain, {"delimiter": ","}
    header = b",".join([b"id", *(b"f%d" % place for place in places), b"kind"])
    lines = [b'c%d,%b,"k %d"' % (row, line, row % 5) for row, line in enumerate(plain.split())]
    content = b"\r\n".join([header, *lines]).replace(b",", b";")
    options = {"delimiter": ";", "skiprows": 1, "usecols": places}
    yield ", an id, a class, `;` and CRLF", content, options


def scaling(bench):
    columns = "Encoding", "10 rows, ms", "100,000 rows, ms", "1,000,000 rows, ms", "Tenfold costs"
    bench.table("Uploading 8 columns to a k-NN fit, over HTTP", *columns)
    server = bench.server
    tables = [_normal((rows, 8)).round(5) for rows in (10, 100_000, 1_000_000)]
    for media_type, encode in ENCODINGS.items():
        seconds = [
            timed(lambda b=body, m=media_type: server.send("/knn/fit", b, m, store=False))[0]
            for body in map(encode, tables)
        ]
        growth = f"{seconds[2] / seconds[1]:.1f}x"
        bench.row(media_type, *(1000 * each for each in seconds), growth)


def upload_memory(bench):
    bench.table(
        "Keeping a 300 MB .npy file as a dataset", "Sent as", "Added memory, MB", "Of its size"
    )
    body = npy(_normal((1_250_000, 30)))
    requests = {
        "the whole body": {"content": body, "headers": {"Content-Type": "application/x-npy"}},
        "a form": {"files": {"data": ("table.npy", body)}},
    }
    for name, request in requests.items():
        with serving() as server:
            process = psutil.Process(server.process.pid)
            before = peak = process.memory_info().rss
            upload = threading.Thread(target=server.http.post, args=["/datasets"], kwargs=request)
            upload.start()
            while upload.is_alive():
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.002)
            assert server.http.get("/datasets").json()["datasets"]
        bench.row(name, (peak - before) / 1e6, f"{(peak - before) / len(body):.2f}x")


def _normal(shape):
    return np.random.default_rng(0).normal(size=shape)


def _read(path):
    with path.open("rb") as file:
        return read_table(Upload(file), FileOptions())


def _json(table):
    return orjson.dumps({"data": table}, option=orjson.OPT_SERIALIZE_NUMPY)


def _csv(table):
    return _json(table).removeprefix(b'{"data":[[').removesuffix(b"]]}").replace(b"],[", b"\n")


ENCODINGS = {"application/json": _json, "text/csv": _csv, "application/x-npy": npy}
SECTIONS = {
    "json": json_matrix,
    "csv": csv_reading,
    "preparing": preparing,
    "wide": wide_csv,
    "scaling": scaling,
    "memory": upload_memory,
}
