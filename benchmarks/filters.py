"""Filtered k-NN on a fitted model, against faiss with an id selector and against no filter."""

import io
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from scipy.spatial.distance import cdist

from benchmarks import real_data, tables
from benchmarks.harness import timed, timed_here
from nearkin.filters.columns import Columns
from nearkin.filters.conditions import conditions_on
from nearkin.filters.filter import Filter, Queries
from nearkin.filters.keys import Keys
from nearkin.filters.search import FilteredIndex
from nearkin.preprocessing.attributes import Attribute
from nearkin.preprocessing.row_map import RowMap
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.tables.column import Column

K, SINGLES, NUMBER = 10, 20, Attribute("number")
SHARES, GROUPS = (0.001, 0.01, 0.1, 0.5, 0.9), (4, 100, 5000)
TABLES = {  # the rows, and how many of them are queries
    "1M x 3": lambda: (tables.blobs(1_010_000, 3), 10_000),
    "100k x 128": lambda: (tables.blobs(101_000, 128), 1000),
    "wordnet": lambda: (np.random.default_rng(0).permutation(real_data.load("wordnet")[0]), 1000),
}
HEADINGS = ("ms", "of unfiltered", "against faiss", "over HTTP, of unfiltered", "first use, ms")
_FOR_FAISS = 50  # queries that it is timed on; with a selector it searches each by itself


def run(bench):
    for name, load in TABLES.items():
        if bench.wants(name):
            table, count = load()
            headings = (f"{size}, {each}" for size in ("Many", "One") for each in HEADINGS)
            bench.table(f"Filters, {name}, {count:,} queries or one", "Filter", *headings)
            _compare(bench, table[:-count].astype(float), table[-count:].astype(float))


def _compare(bench, rows, queries):
    rng = np.random.default_rng(0)
    kept, asked = (
        {f"of_{groups}": rng.integers(groups, size=len(table)) * 1.0 for groups in GROUPS}
        for table in (rows, queries)
    )
    kept["luck"] = rng.random(len(rows))
    here, peer = _in_process(rows, kept, queries, asked), _faiss(rows, queries)
    remote = _over_http(bench.server, rows, kept, queries, asked)
    plain, _, _ = here({})
    plain_remote, _ = remote({})
    bench.row("None", *(cell for seconds in plain for cell in (1e3 * seconds, "", "", "", "")))
    filters = {
        f"`where`, {share:.1%}": ({"where": {"luck": {"lt": share}}}, kept["luck"] < share, None)
        for share in SHARES
    }
    for groups, name in zip(GROUPS, asked, strict=True):
        filters[f"`match`, {groups:,} groups"] = {"match": [name]}, kept[name], asked[name]
    for name, (fields, of_rows, of_queries) in filters.items():
        of_queries = np.ones(len(queries)) if of_queries is None else of_queries
        (ours, firsts, found), (over_http, replied) = here(fields), remote(fields)
        for place in range(3):
            own = np.flatnonzero(of_rows == of_queries[place])
            nearest = own[cdist(queries[place : place + 1], rows[own])[0].argsort()[:K]].tolist()
            assert found[place, : len(nearest)].tolist() == replied[place] == nearest
        cells = []
        for n, theirs in enumerate(peer(of_rows, of_queries)):
            cells += 1e3 * ours[n], ours[n] / plain[n], f"{theirs / ours[n]:,.1f}x"
            cells += over_http[n] / plain_remote[n], 1e3 * firsts[n]
        bench.row(name, *cells)


def _many_and_one(timer, many, singles):
    """The seconds of a batch and those of a single query, with the batch's result."""
    seconds, result = timer(many, patience=0.4)
    each, _ = timer(lambda: [single() for single in singles], patience=0.2)
    return (seconds, each / len(singles)), result


def _in_process(rows, kept, queries, asked):
    index = Index(rows, Metric())
    columns = Columns(RowMap(len(rows)), None, {n: Column("number", kept[n]) for n in kept}, None)
    for name in kept:  # a column is read once, whatever the filters on it
        assert len(columns.keys(name, NUMBER).order) == columns.keys(name, NUMBER).totals[-1]

    def measure(fields):
        where, match = fields.get("where", {}), fields.get("match", ())
        conditions = [each for name in where for each in conditions_on(name, NUMBER, where[name])]
        filter = Filter(str(where), tuple((name, NUMBER) for name in match), tuple(conditions))

        def batch(some):
            keys = (Keys.of(name, Column("number", asked[name][some]), NUMBER) for name in match)
            return Queries(queries[some], tuple(keys))

        batches = [batch(slice(None)), *(batch([row]) for row in range(SINGLES))]
        firsts = [
            timed_here(lambda b=b: FilteredIndex(index, columns).nearest(b, K, filter), most=3)[0]
            for b in batches[:2]
        ]
        search = FilteredIndex(index, columns).nearest
        many, *singles = (partial(search, batch, K, filter) for batch in batches)
        seconds, found = _many_and_one(timed_here, many, singles)
        return seconds, firsts, found.neighbours.indices

    return measure


def _over_http(server, rows, kept, queries, asked):
    names = [f"x{number}" for number in range(rows.shape[1])]

    def upload(table, more):
        columns = pa.table(dict(zip(names, table.T, strict=True)) | more)
        pa.parquet.write_table(columns, file := io.BytesIO(), use_dictionary=False)
        media_type = "application/vnd.apache.parquet"
        return server.send("/datasets", file.getvalue(), media_type)["dataset_id"]

    fit = {"features": names, "attributes": list(kept), "n_neighbors": K, "scale": "none"}
    route = f"/models/{server.post('/knn/fit', data=upload(rows, kept), **fit)['model_id']}/predict"
    lines = np.column_stack([queries, *asked.values()])[:SINGLES].tolist()
    batches = [upload(queries, asked), *({"columns": [*names, *asked], "data": [v]} for v in lines)]

    def measure(fields):
        many, *singles = (partial(server.post, route, query=query, **fields) for query in batches)
        many()
        seconds, reply = _many_and_one(timed, many, singles)
        return seconds, reply["neighbors"]["indices"]

    return measure


def _faiss(rows, queries):
    """Gives a function that times faiss, by the quicker of two selectors made beforehand."""
    import faiss

    index, some = faiss.IndexFlatL2(rows.shape[1]), queries[:_FOR_FAISS].astype(np.float32)
    index.add(rows.astype(np.float32))

    def measure(of_rows, of_queries):
        groups, times = np.unique(of_queries[:_FOR_FAISS]), []
        batches = [some[of_queries[:_FOR_FAISS] == group] for group in groups]
        for selector, encode in (
            (faiss.IDSelectorBitmap, partial(np.packbits, bitorder="little")),
            (faiss.IDSelectorArray, np.flatnonzero),
        ):
            arrays = [encode(of_rows == group) for group in groups]
            selectors = list(map(selector, arrays))  # faiss keeps neither of these alive
            options = [faiss.SearchParameters(sel=each) for each in selectors]

            def search(batches, options=options):
                return [index.search(b, K, params=o) for b, o in zip(batches, options, strict=True)]

            many = timed(partial(search, batches), patience=0.1)[0] * len(queries) / len(some)
            one = timed(partial(search, [b[:1] for b in batches]), patience=0.05)[0] / len(groups)
            times.append((many, one))
        return np.min(times, axis=0)

    return measure
