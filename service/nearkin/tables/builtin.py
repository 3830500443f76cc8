"""The datasets that need no upload. They are scikit-learn's copies, from the UCI repository."""

import functools
from typing import Literal, get_args

from nearkin.tables.column import Column
from nearkin.tables.table import Table

BuiltinName = Literal["iris", "wine", "digits"]
BUILTIN_NAMES: tuple[str, ...] = get_args(BuiltinName)

_CLASS_COLUMNS = {"iris": "species", "wine": "cultivar", "digits": "digit"}
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@functools.cache
def builtin_table(name: str) -> Table:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    names = [name.removesuffix(" (cm)").replace(" ", "_") for name in bunch.feature_names]
    classes = _DIGITS if name == "digits" else bunch.target_names.tolist()
    columns = [Column("number", numbers) for numbers in bunch.data.T]
    columns.append(Column.of([classes[code] for code in bunch.target]))
    return Table.of_columns(columns, [*names, _CLASS_COLUMNS[name]])
