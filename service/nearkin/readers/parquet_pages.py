"""Measures what a Parquet file unpacks to, by the headers of its pages.

pyarrow allocates what those headers say, with no limit. It shows only the footer's totals, which
nothing holds to the truth, and `RowGroupMetaData.column` aborts the process if they are damaged.
Footer and headers are Thrift structs, whose fields are numbered in the format's parquet.thrift.
"""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from nearkin.runtime.tasks import checkpoint

_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_DELTA_BYTE_ARRAY = 7
_BYTE, _INTEGERS, _DOUBLE, _BINARY, _LIST, _STRUCT = 3, (4, 5, 6), 7, 8, 9, 12


class Page(NamedTuple):
    """Says what one page unpacks to."""

    size: int
    values: int
    is_dictionary: bool
    shares_prefixes: bool  # each string repeats the start of the one before


def pages_by_column(content: bytes, footer_size: int) -> Iterator[Iterator[Page]]:
    """Yields the pages of each leaf column, over all row groups."""
    file = io.BytesIO(content)
    file.seek(-8 - footer_size, io.SEEK_END)
    row_groups = _read(file, _STRUCT)[4]
    for chunks in zip(*(group[1] for group in row_groups), strict=True):
        yield (page for chunk in chunks for page in _pages(file, chunk[3]))


def _pages(file: io.BytesIO, chunk: dict[int, Any]) -> Iterator[Page]:
    values_left, data_offset, dictionary_offset = chunk[5], chunk[9], chunk.get(11, 0)
    file.seek(dictionary_offset if 0 < dictionary_offset < data_offset else data_offset)
    while values_left > 0:
        checkpoint()
        header = _read(file, _STRUCT)
        kind, size, stored_size = header[1], header[2], header[3]
        details = header[{_DATA_PAGE: 5, _DICTIONARY_PAGE: 7, _DATA_PAGE_V2: 8}[kind]]
        values, encoding = details[1], details[4 if kind == _DATA_PAGE_V2 else 2]
        if min(size, stored_size, values) < 0:
            raise ValueError("A page has a negative size")
        values_left -= 0 if kind == _DICTIONARY_PAGE else values
        file.seek(stored_size, io.SEEK_CUR)
        size = max(size, stored_size)
        yield Page(size, values, kind == _DICTIONARY_PAGE, encoding == _DELTA_BYTE_ARRAY)


def _read(file: io.BytesIO, kind: int) -> Any:
    """Reads a value in Thrift's compact protocol. Only integers, lists and structs are kept."""
    if kind in _INTEGERS:
        zigzag = _read_varint(file)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _STRUCT:
        fields, number = {}, 0
        while tag := file.read(1)[0]:
            step, kind = divmod(tag, 16)
            number = number + step if step else _read(file, _INTEGERS[0])
            if kind >= _BYTE:  # a boolean is all in its tag
                fields[number] = _read(file, kind)
        return fields
    if kind == _LIST:
        count, kind = divmod(file.read(1)[0], 16)
        return [_read(file, kind) for _ in range(count if count < 15 else _read_varint(file))]
    size = _read_varint(file) if kind == _BINARY else 8 if kind == _DOUBLE else 1
    if kind > _LIST or len(file.read(size)) < size:
        raise ValueError("Its metadata is damaged")
    return None


def _read_varint(file: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number
