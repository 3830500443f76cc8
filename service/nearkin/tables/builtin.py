"""The datasets that need no upload. They are scikit-learn's copies, from the UCI repository."""

import functools
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from nearkin.tables.column import Column
from nearkin.tables.table import Table

BuiltinName = Literal["iris", "wine", "digits"]
BUILTIN_NAMES: tuple[str, ...] = get_args(BuiltinName)


class _Source(NamedTuple):
    file: str  # of numbers, the last in each row being the code of its class
    title_rows: int
    columns: str
    classes: str


_SOURCES = {
    "iris": _Source(
        "iris.csv",
        1,
        "sepal_length sepal_width petal_length petal_width species",
        "setosa versicolor virginica",
    ),
    "wine": _Source(
        "wine_data.csv",
        1,
        "alcohol malic_acid ash alcalinity_of_ash magnesium total_phenols flavanoids "
        "nonflavanoid_phenols proanthocyanins color_intensity hue od280/od315_of_diluted_wines "
        "proline cultivar",
        "class_0 class_1 class_2",
    ),
    "digits": _Source(
        "digits.csv.gz",
        0,
        " ".join(f"pixel_{row}_{column}" for row, column in np.ndindex(8, 8)) + " digit",
        "zero one two three four five six seven eight nine",
    ),
}


@functools.cache
def builtin_table(name: str) -> Table:
    """Reads a dataset from scikit-learn's files, as importing its loaders takes over a second."""
    source, package = _SOURCES[name], find_spec("sklearn")
    assert package
    assert package.origin
    path = Path(package.origin).parent / "datasets" / "data" / source.file
    *features, codes = np.loadtxt(path, delimiter=",", skiprows=source.title_rows, unpack=True)
    classes = source.classes.split()
    columns = [Column("number", numbers) for numbers in features]
    columns.append(Column.of([classes[int(code)] for code in codes]))
    return Table.of_columns(columns, source.columns.split())
