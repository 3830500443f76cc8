"""Builds a table from Arrow's columns, whichever file they came from."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from nearkin.arrays import AnyMatrix, Ints
from nearkin.errors import InvalidInput, Unreadable
from nearkin.messages import quote
from nearkin.readers.cells import BYTES_PER_STRING
from nearkin.readers.embeddings import expand_embeddings
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.tables.column import EXACT_INTEGERS, Column
from nearkin.tables.numbers import side_by_side
from nearkin.tables.table import Table, check_height, check_width, header_of_frame

UNPACKING = "Unpacking the file"
_SAMPLE = 64
_DAMAGE = (
    pa.ArrowException,
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    struct.error,
)


@contextmanager
def arrow_errors(name: str) -> Iterator[None]:
    """Reports what goes wrong inside as a damaged file of this format, and frees Arrow's memory."""
    try:
        yield
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0][:200]
        raise Unreadable(f"This is no whole {name} file. Was it cut short? ({reason})") from None
    finally:
        pa.default_memory_pool().release_unused()


def table_of_arrow(source: pa.Table) -> Table:
    """Converts an Arrow table. Lists of numbers of one length are embeddings."""
    check_width(source.num_columns)
    check_height(source.num_rows)
    named = [(name, _converted(values)) for name, values in _with_index_first(source)]
    header, columns = expand_embeddings(named)
    arrays = (values.numbers if isinstance(values, Column) else values for _, values in named)
    numeric = [array for array in arrays if array is not None]
    narrow = any(array.dtype == np.float32 for array in numeric)
    numbers = side_by_side(numeric, source.num_rows, narrow=narrow)
    return Table.of_columns(columns, header_of_frame(header), numbers)


def _converted(values: pa.ChunkedArray) -> Column | AnyMatrix:
    """Converts one of Arrow's columns: to a matrix, if it is an embedding."""
    checkpoint()
    if isinstance(values.type, pa.BaseExtensionType) and values.type != pa.uuid():
        values = values.cast(values.type.storage_type)
    embedding = _embedding(values)
    return _column(values) if embedding is None else embedding


def _with_index_first(source: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    """Lists the columns as `DataFrame.to_csv` would, except for an index that only counts rows."""
    columns = list(zip(source.column_names, source.columns, strict=True))
    index = []
    for level in (source.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, str):
            name = "" if re.fullmatch(r"__index_level_\d+__", level) else level
            index += [(name, values) for stored, values in columns if stored == level]
            columns = [column for column in columns if column[0] != level]
        elif level["name"] is not None and not index:  # a range, which has no column
            labels = range(level["start"], level["stop"], level["step"])
            if len(labels) == source.num_rows:  # else rows were cut since pandas wrote it
                reserve(8 * len(labels), UNPACKING)
                index.append((str(level["name"]), pa.chunked_array([np.fromiter(labels, int)])))
    return index + columns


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


def _floats(values: pa.ChunkedArray) -> NDArray[Any]:
    """Converts numbers to float64, with NaN for a null. Narrower floats become float32."""
    if values.type in (pa.float16(), pa.float32()):
        reserve(12 * len(values), UNPACKING)  # another column may make the table float64
        return np.asarray(values.cast(pa.float32()))
    reserve(16 * len(values), UNPACKING)  # here, and in the table
    if types.is_duration(values.type):
        values = values.cast(pa.int64())
    elif types.is_decimal(values.type):  # the direct cast is not correctly rounded
        reserve(80 * len(values), UNPACKING)
        values = values.cast(pa.string())
    return np.asarray(values.cast(pa.float64(), safe=False))


def _embedding(values: pa.ChunkedArray) -> AnyMatrix | None:
    if not (_is_list(values.type) and _is_number(values.type.value_type)):
        return None
    reserve(16 * len(values), UNPACKING)
    lengths = np.asarray(pc.list_value_length(values).fill_null(0))
    width = max(int(lengths.max(initial=0)), 1)
    if ((lengths != width) & (lengths > 0)).any():
        return None
    check_width(width)
    filled = _floats(pc.list_flatten(values)).reshape(-1, width)
    if lengths.all():
        return filled
    reserve(16 * len(lengths) * width, UNPACKING)
    numbers = np.full((len(lengths), width), np.nan, filled.dtype)
    numbers[lengths > 0] = filled
    return numbers


def _column(values: pa.ChunkedArray) -> Column:
    kind = values.type
    if types.is_dictionary(kind) and types.is_primitive(kind.value_type):
        reserve(8 * len(values), UNPACKING)
        values = values.cast(kind := kind.value_type)
    if _is_number(kind) or types.is_null(kind):
        numbers = _floats(values)
        if not (types.is_integer(kind) and (np.abs(numbers) >= EXACT_INTEGERS).any()):
            return Column("number", numbers)
    reserve(sum(map(_python_bytes, values.chunks)), UNPACKING)
    kind = kind.value_type if types.is_dictionary(kind) else kind
    if kind in (pa.string(), pa.large_string()):
        return Column.of(np.concatenate(list(map(to_shared_strings, values.chunks))).tolist())
    if types.is_temporal(kind):
        return Column.of(_dates(values).to_pylist())
    return Column.of([_cell(value) for value in values.to_pylist()])


def _dates(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spells dates and times as ISO 8601 does. Those with a time zone are in UTC."""
    if types.is_timestamp(values.type) and values.type.tz:
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    text = pc.replace_substring(values.cast(pa.string()), " ", "T")
    return pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0+)(Z?)$", r"\1\2")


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
    if _is_list(kind) or types.is_map(kind):
        return own + _python_bytes(values.values)
    if types.is_nested(kind) or types.is_run_end_encoded(kind):
        raise InvalidInput(f"Columns of the Arrow type {quote(str(kind))} are not read.")
    if types.is_dictionary(kind):
        own += _python_bytes(values.dictionary)
        used = np.asarray(values.indices.drop_null())
        return own + 4 * int(_sizes(values.dictionary)[used].sum())
    return own if types.is_null(kind) else own + 3 * int(_sizes(values).sum())


def _sizes(values: pa.Array) -> Ints:
    """Gives the bytes of each value of a flat array."""
    if types.is_primitive(values.type) or types.is_decimal(values.type):
        return np.broadcast_to(np.int64(8), len(values))
    if values.type in (pa.string_view(), pa.binary_view()):  # a view begins with its size
        views = np.frombuffer(
            values.buffers()[1] or b"", np.uint32, 4 * (values.offset + len(values))
        )
        return views[4 * values.offset :: 4].astype(np.int64)
    return np.asarray(pc.binary_length(values).fill_null(0), np.int64)
