"""Builds a table from Arrow's columns, whichever file they came from."""

from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from nearkin.arrays import Floats, Matrix
from nearkin.errors import InvalidInput
from nearkin.messages import quote
from nearkin.readers.cells import BYTES_PER_STRING
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.tables.column import EXACT_INTEGERS, Column
from nearkin.tables.table import Table, check_width, embedding_names

_UNPACKING = "Unpacking the file"
_SAMPLE = 64


def table_of_arrow(source: pa.Table) -> Table:
    """Converts an Arrow table. Lists of numbers are embeddings, and other types are text."""
    header: list[str] = []
    columns: list[Column] = []
    for name, values in zip(source.column_names, source.columns, strict=True):
        checkpoint()
        if isinstance(values.type, pa.BaseExtensionType) and values.type != pa.uuid():
            values = values.cast(values.type.storage_type)
        if _is_list(values.type) and _is_number(values.type.value_type):
            embedding = _embedding(name, values)
            header += embedding_names(name, embedding.shape[1])
            columns += [Column("number", numbers) for numbers in embedding.T]
        else:
            header.append(name)
            columns.append(_column(values))
    # A data frame with no names numbers its columns.
    named = header != list(map(str, range(len(header))))
    return Table.of_columns(columns, header if named else None)


def to_shared_strings(values: pa.Array) -> NDArray[np.object_]:
    """Converts to Python strings. Equal values share one object, which saves time and memory."""
    if not types.is_dictionary(values.type):
        if len(values[:_SAMPLE].unique()) == _SAMPLE:  # likely ids
            return np.asarray(values)
        values = values.dictionary_encode()
    distinct: NDArray[np.object_] = np.append(np.asarray(values.dictionary), np.array([None]))
    return distinct[np.asarray(values.indices.cast(pa.int64()).fill_null(-1), np.int64)]


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_number(kind: pa.DataType) -> bool:
    tests = types.is_integer, types.is_floating, types.is_decimal, types.is_duration
    return any(test(kind) for test in tests)


def _floats(values: pa.ChunkedArray) -> Floats:
    reserve(16 * len(values), _UNPACKING)  # here, and in the table
    if types.is_duration(values.type):
        values = values.cast(pa.int64())
    elif types.is_decimal(values.type):  # the direct cast is not correctly rounded
        reserve(80 * len(values), _UNPACKING)
        values = values.cast(pa.string())
    return np.asarray(values.cast(pa.float64(), safe=False))


def _embedding(name: str, values: pa.ChunkedArray) -> Matrix:
    lengths = np.asarray(pc.list_value_length(values).fill_null(0))
    width = max(int(lengths.max(initial=0)), 1)
    if (ragged := (lengths != width) & (lengths > 0)).any():
        raise InvalidInput(
            f"Column {quote(name)} holds lists of {width} numbers, "
            f"but row {ragged.argmax()} has {lengths[ragged.argmax()]}."
        )
    check_width(width)
    filled = _floats(pc.list_flatten(values)).reshape(-1, width)
    if lengths.all():
        return filled
    reserve(16 * len(lengths) * width, _UNPACKING)
    numbers = np.full((len(lengths), width), np.nan)
    numbers[lengths > 0] = filled
    return numbers


def _column(values: pa.ChunkedArray) -> Column:
    kind = values.type
    if _is_number(kind) or types.is_null(kind):
        numbers = _floats(values)
        if not (types.is_integer(kind) and (np.abs(numbers) >= EXACT_INTEGERS).any()):
            return Column("number", numbers)
    reserve(sum(map(_python_bytes, values.chunks)), _UNPACKING)
    kind = kind.value_type if types.is_dictionary(kind) else kind
    if kind in (pa.string(), pa.large_string()):
        return Column.of(np.concatenate(list(map(to_shared_strings, values.chunks))).tolist())
    if types.is_temporal(kind):
        return Column.of(_dates(values.cast(kind)).to_pylist())
    return Column.of([_cell(value) for value in values.to_pylist()])


def _dates(values: pa.ChunkedArray) -> pa.ChunkedArray:
    zoned = types.is_timestamp(values.type) and values.type.tz
    text = (values.cast(pa.timestamp(values.type.unit)) if zoned else values).cast(pa.string())
    text = pc.replace_substring_regex(text, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    return pc.binary_join_element_wise(text, "+00", "") if zoned else text


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | dict):
        return orjson.dumps(value, default=_cell).decode()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _python_bytes(values: pa.Array) -> int:
    """Bounds the memory of the values as text. One dictionary entry may stand for millions."""
    kind, own = values.type, BYTES_PER_STRING * len(values)
    if isinstance(kind, pa.BaseExtensionType):
        return _python_bytes(values.storage)
    if types.is_struct(kind):
        names = sum(len(field.name) for field in kind) * len(values)
        return 2 * own + 3 * names + sum(map(_python_bytes, values.flatten()))
    if types.is_nested(kind):
        return own + _python_bytes(values.values)
    if types.is_dictionary(kind) and not _is_number(kind.value_type):
        sizes = pc.binary_length(values.dictionary).take(values.indices)
        return own + 4 * int(pc.sum(sizes, min_count=0).as_py())
    return own + 3 * int(values.nbytes)
