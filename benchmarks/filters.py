"""Filtered k-NN on a stored model, against faiss with an id selector and against no filter."""

import io
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from scipy.spatial.distance import cdist

from benchmarks import real_data, tables
from benchmarks.harness import timed

K, SINGLES = 10, 100
SHARES, GROUPS = (0.001, 0.01, 0.1, 0.5, 0.9), (4, 100, 5000)
TABLES = {  # the rows, and how many of them are queries
    "1M x 3": lambda: (tables.blobs(1_010_000, 3), 10_000),
    "100k x 128": lambda: (tables.blobs(101_000, 128), 1000),
    "wordnet": lambda: (np.random.default_rng(0).permutation(real_data.load("wordnet")[0]), 1000),
}
_FOR_FAISS = 100  # queries that it is timed on. With a selector it searches each by itself


def run(bench):
    for name, load in TABLES.items():
        if bench.wants(name):
            table, count = load()
            times = ("ms", "of unfiltered", "faiss / Nearkin")
            bench.table(
                f"Filters, {name}",
                "Filter",
                *(f"{count:,} queries, {each}" for each in (*times, "first time, ms")),
                *(f"One query, {each}" for each in times),
            )
            _compare(bench, table[:-count], table[-count:])


def _compare(bench, rows, queries):
    rng, server = np.random.default_rng(0), bench.server
    kept, asked = (
        {f"of_{groups}": rng.integers(groups, size=len(table)) for groups in GROUPS}
        for table in (rows, queries)
    )
    kept["luck"], features = rng.random(len(rows)), [f"x{n}" for n in range(rows.shape[1])]
    fields = {"features": features, "attributes": list(kept), "n_neighbors": K, "scale": "none"}
    model = server.post("/knn/fit", data=_upload(server, rows, kept), **fields)["model_id"]
    route, dataset = f"/models/{model}/predict", _upload(server, queries, asked)
    whole = np.column_stack([queries, *asked.values()])[:SINGLES]
    singles = [{"columns": [*features, *asked], "data": [row.tolist()]} for row in whole]

    def measure(**fields):
        """The seconds of all queries at first and later, those of one, and the neighbours."""
        began = time.perf_counter()
        server.post(route, query=dataset, **fields)
        first = time.perf_counter() - began
        many, reply = timed(lambda: server.post(route, query=dataset, **fields), patience=0.4)
        each, _ = timed(
            lambda: [server.post(route, query=q, **fields) for q in singles], patience=0.3
        )
        return first, many, each / SINGLES, reply["neighbors"]["indices"]

    first, plain_many, plain_one, _ = measure()
    bench.row("None", 1e3 * plain_many, "", "", 1e3 * first, 1e3 * plain_one, "", "")
    filters = {
        f"`where` passes {share:.1%}": ({"where": {"luck": {"lt": share}}}, [kept["luck"] < share])
        for share in SHARES
    }
    for groups, name in zip(GROUPS, asked, strict=True):
        passing = [kept[name] == own for own in asked[name][:_FOR_FAISS]]
        filters[f"`match`, {groups:,} groups"] = {"match": [name]}, passing
    search = _faiss(rows)
    for name, (fields, passing) in filters.items():
        first, many, one, found = measure(**fields)
        for place in range(3):
            own = np.flatnonzero(passing[place % len(passing)])
            distances = cdist(queries[place : place + 1], rows[own])[0]
            assert found[place] == own[distances.argsort(kind="stable")[:K]].tolist()
        peer_many, peer_one = search(queries[:_FOR_FAISS], passing)
        bench.row(
            name,
            *(
                1e3 * many,
                many / plain_many,
                f"{peer_many * len(queries) / many:,.1f}x",
                1e3 * first,
            ),
            *(1e3 * one, one / plain_one, f"{peer_one / one:.1f}x"),
        )


def _upload(server, rows, columns):
    table = pa.table({f"x{n}": values for n, values in enumerate(rows.T)} | columns)
    pyarrow.parquet.write_table(
        table, file := io.BytesIO(), compression="none", use_dictionary=False
    )
    return server.send("/datasets", file.getvalue(), "application/vnd.apache.parquet")["dataset_id"]


def _faiss(rows):
    """Gives a function that times a query, among many and alone. Selectors are made beforehand."""
    import faiss

    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(rows.astype(np.float32))

    def search(queries, passing):
        queries = queries.astype(np.float32)
        bitmaps = [np.packbits(flags, bitorder="little") for flags in passing]
        selectors = [faiss.IDSelectorBitmap(bitmap) for bitmap in bitmaps]
        options = [faiss.SearchParameters(sel=selector) for selector in selectors]

        def alone():
            for place in range(10):
                index.search(queries[place : place + 1], K, params=options[place % len(options)])

        one = timed(alone, patience=0.1)[0] / 10
        if len(passing) > 1:  # each query has a selector of its own, and each core takes a query
            return one / faiss.omp_get_max_threads(), one
        many = timed(lambda: index.search(queries, K, params=options[0]), patience=0.1)[0]
        return many / len(queries), one

    return search
