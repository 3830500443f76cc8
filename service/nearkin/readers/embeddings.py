"""Embeddings: columns with a list of numbers in each cell, which may have been saved as text."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import orjson

from nearkin.arrays import AnyMatrix, Matrix
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.tables.column import Column
from nearkin.tables.numerals import is_blank
from nearkin.tables.table import check_width

# As JSON or NumPy writes two or more numbers: [1.5, 2], [1.5 2. ] or [np.float32(1.5), ...].
_NUMBER = r"(?:[-+]?[\d.]++(?:[eE][-+]?\d++)?|nan|NaN|null)"
_ITEM = rf"(?:{_NUMBER}|np\.\w++\({_NUMBER}\))"
VECTOR = re.compile(rf"\[\s*+{_ITEM}(?:(?:\s*+,\s*+|\s++){_ITEM})++\s*+\]")
_PUNCTUATION = re.compile(r"np\.\w+\(|[][,)]")


def expand_embeddings(
    named: Iterable[tuple[str, Column | AnyMatrix]],
) -> tuple[list[str], list[Column]]:
    """Gives a table's names and columns, in which a matrix becomes `name[0]`, `name[1]` and on."""
    names: list[str] = []
    columns: list[Column] = []
    for name, values in named:
        checkpoint()
        if isinstance(values, Column):
            names.append(name)
            columns.append(values)
        else:
            reserve(values.shape[1] * (len(name) + 200), "Naming an embedding's columns")
            names += [f"{name}[{index}]" for index in range(values.shape[1])]
            columns += [Column("number", numbers) for numbers in values.T]
    return names, columns


def parse_embedding(cells: Sequence[str]) -> Matrix | None:
    """Parses a column of equally long lists, with NaN for a blank. Gives None for other text."""
    first = next((cell for cell in map(str.strip, cells) if not _is_empty(cell)), "")
    if not VECTOR.fullmatch(first):
        return None
    try:
        check_width(width := len(_numbers(first)))
        reserve(16 * len(cells) * width, "Reading the embeddings")
        matrix = np.full((len(cells), width), np.nan)
        for row, cell in enumerate(map(str.strip, cells)):
            checkpoint()
            if not _is_empty(cell):
                if len(numbers := _numbers(cell)) != width:
                    return None
                matrix[row] = numbers
    except (ValueError, TypeError):
        return None
    return matrix


def _is_empty(cell: str) -> bool:
    return len(cell) < 10 and (cell == "[]" or is_blank(cell))


def _numbers(cell: str) -> list[float]:
    if not (cell.rfind("[") == 0 and cell.endswith("]")) or '"' in cell:
        raise ValueError
    try:
        return list(orjson.loads(cell))
    except orjson.JSONDecodeError:
        return list(map(float, _PUNCTUATION.sub(" ", cell).split()))
