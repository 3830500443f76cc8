"""Reads NumPy's .npy files. Nothing is ever unpickled."""

import io
import math
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from nearkin.errors import InvalidInput, Unreadable
from nearkin.readers.json_forms import table_of_values
from nearkin.readers.upload import Upload
from nearkin.runtime.memory import reserve
from nearkin.tables.numbers import float_type
from nearkin.tables.table import Table, check_width

_BYTES_PER_PYTHON_VALUE = 150
_MAX_HEADER = 60_000


def read_npy(upload: Upload) -> Table:
    """Reads an array. One dimension gives one column, or one for each named field."""
    size, file = upload.size, upload.rewound()
    try:
        shape, fortran, dtype = _read_header(file)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError, MemoryError):
        raise Unreadable("This is not a .npy file as `numpy.save` writes it.") from None
    fields = [dtype[name].base for name in dtype.names] if dtype.names else [dtype]
    if any(field.kind not in "biufU" or not field.itemsize for field in fields):
        raise InvalidInput(
            f"The array's type is {str(dtype)[:100]}, but only numbers, booleans and text are "
            "read, and nothing is unpickled. Convert it, as with `.astype(float)`."
        )
    if len(shape) not in ((1,) if dtype.names else (1, 2)) or min(shape) < 1 or not dtype.itemsize:
        raise InvalidInput(f"The array's shape is {shape}, but a table is (rows, columns).")
    cells = math.prod(shape)
    if (held := size - file.tell()) != cells * dtype.itemsize:
        raise Unreadable(
            f"An array of shape {shape} takes {cells * dtype.itemsize:,} bytes, but the file holds "
            f"{held:,}. Was it cut short, or saved to twice?"
        )
    check_width(cells // shape[0])
    kept = float_type(dtype)
    copy = kept.itemsize * cells if fortran or dtype != kept else 0
    reserve(held + copy, "Reading the array")
    flat = upload.read_array(cells, dtype)
    array = flat.reshape((shape[0], -1), order="F" if fortran else "C")
    # A matrix of booleans is bits, as for the hamming metric, but a list of them is classes.
    if dtype.kind in "iuf" or (dtype.kind == "b" and len(shape) == 2):
        return Table.of_array(array)
    values = held // min(field.itemsize for field in fields)
    reserve(_BYTES_PER_PYTHON_VALUE * values + 2 * held, "Reading the array")
    columns = [flat[name] for name in dtype.names] if dtype.names else list(array.T)
    return table_of_values([_values(column) for column in columns], dtype.names)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    version = npy_format.read_magic(file)
    if version == (1, 0):
        return npy_format.read_array_header_1_0(file)
    if version == (3, 0):  # as 2.0 but in UTF-8, and NumPy has no public reader for it
        size = min(int.from_bytes(file.read(4), "little"), _MAX_HEADER)
        header = file.read(size).decode().encode("ascii", "backslashreplace")
        file = io.BytesIO(len(header).to_bytes(4, "little") + header)
    return npy_format.read_array_header_2_0(file, _MAX_HEADER)


def _values(column: np.ndarray) -> list[object]:
    if column.dtype.kind == "U":
        points = np.ascontiguousarray(column, column.dtype.newbyteorder("=")).view(np.uint32)
        if ((points > 0x10FFFF) | ((points >= 0xD800) & (points < 0xE000))).any():
            raise Unreadable("The array's text is not valid Unicode.")
    return list((column.astype(np.float64) if column.dtype.kind == "f" else column).tolist())
