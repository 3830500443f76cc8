"""How many returning rows keep their cluster's number in next month's fit.

`python -m benchmarks.refits FILE ...` takes CSV files. The first month has five sixths of the rows.
In the second, a fifth of those have given way to the rest, and two categories have changed:
the commonest value has a new name, and 3% of the rows have a value that is new.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench

FITS = (("kmeans", {"n_clusters": 5}), ("kmeans", {"n_clusters": 12}), ("auto", {}))


def categories(table):
    """Names the columns of text that have few values. All of them count in the fits."""
    return [name for name in table.select_dtypes(exclude="number") if table[name].nunique() < 30]


def months(table, seed=0):
    """Gives both months' tables, whose index is the ids."""
    rng = np.random.default_rng(seed)
    table, fifth = table.iloc[rng.permutation(len(table))], len(table) // 6
    first, second = table.iloc[:-fifth], table.iloc[fifth:].copy()
    for name in categories(table)[:2]:
        second[name] = second[name].replace(second[name].mode()[0], "renamed")
        second.loc[rng.random(len(second)) < 0.03, name] = "new"
    return first, second


def fit(server, algorithm, table, with_ids=True, **fields):
    """Gives the model's id, and the labels by id."""
    body = table.to_csv(index=with_ids, index_label="id").encode()
    fields |= {"include": categories(table)} | ({"ids": "id"} if with_ids else {})
    reply = server.send(f"/{algorithm}/fit", body, "text/csv", **fields)
    return reply["model_id"], pd.Series(reply["labels"], table.index)


def kept(server, algorithm, fields, first, second):
    """Gives the percentages that keep their number: afresh, with `previous`, and without ids."""
    model, before = fit(server, algorithm, first, **fields)
    refits = (True, fields), (True, {"previous": model}), (False, {"previous": model})
    after = [fit(server, algorithm, second, ids, **sent)[1] for ids, sent in refits]
    back = first.index.intersection(second.index)
    return [100 * float((labels[back] == before[back]).mean()) for labels in after]


def main(paths):
    with Bench() as bench:
        columns = "Afresh, %", "With `previous`, %", "With `previous` and no ids, %"
        bench.table("Returning rows that keep their number", "Table", "Fit", *columns)
        for path in map(Path, paths):
            both = months(pd.read_csv(path).drop(columns="rownames", errors="ignore"))
            for algorithm, fields in FITS:
                name = f"{algorithm} {fields.get('n_clusters', '')}"
                bench.row(path.stem, name, *kept(bench.server, algorithm, fields, *both))


if __name__ == "__main__":
    main(sys.argv[1:])
