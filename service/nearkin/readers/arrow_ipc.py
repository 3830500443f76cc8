"""Reads Arrow IPC files, which Feather files are, and Arrow IPC streams.

pyarrow unpacks a compressed buffer to whatever size it claims, so those sizes are reserved first.
They are found through the FlatBuffers tables of the format's File.fbs and Message.fbs.
"""

import struct
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import ipc

from nearkin.readers.arrow import UNPACKING, arrow_errors, table_of_arrow
from nearkin.readers.upload import Upload
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.tables.table import Table

_MEMORY_PER_METADATA_BYTE = 30


def read_arrow_ipc(upload: Upload) -> Table:
    """Reads an Arrow file or stream, in the calling thread alone."""
    reserve(upload.size, UNPACKING)
    content = upload.rewound().read()
    is_file = content.startswith(b"ARROW1")
    with arrow_errors("Arrow"):
        messages = _file_messages(content) if is_file else ipc.MessageReader.open_stream(content)
        for message in messages:
            checkpoint()
            metadata = _MEMORY_PER_METADATA_BYTE * message.metadata.size
            reserve(metadata + _unpacked_size(message), UNPACKING)
        open_reader = ipc.open_file if is_file else ipc.open_stream
        source = open_reader(content, options=ipc.IpcReadOptions(use_threads=False)).read_all()
        source.validate(full=True)  # the reader trusts offsets and indices
        return table_of_arrow(source)


def _file_messages(content: bytes) -> Iterator[ipc.Message]:
    footer = content[-10 - int.from_bytes(content[-10:-6], "little") : -10]
    reserve(_MEMORY_PER_METADATA_BYTE * len(footer), UNPACKING)
    root = _follow(footer, 0)
    for field in 2, 3:  # the blocks of the dictionaries, and those of the record batches
        for offset, _, _ in _structs(footer, _field(footer, root, field), "<qqq"):
            yield ipc.read_message(pa.py_buffer(content).slice(offset))


def _unpacked_size(message: ipc.Message) -> int:
    if message.type not in ("record batch", "dictionary"):
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _field(metadata, _follow(metadata, 0), 2)
    if message.type == "dictionary":
        batch = _field(metadata, batch, 1)
    if not _field(metadata, batch, 3):  # not compressed
        return 0
    buffers = _structs(metadata, _field(metadata, batch, 2), "<qq")
    return sum(
        max(struct.unpack_from("<q", message.body, at)[0], 0) for at, size in buffers if size
    )


def _follow(data: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", data, position)[0])


def _field(data: bytes, table: int, index: int) -> int:
    """Finds the table or vector that a table's field points to, or 0 if the field is absent."""
    vtable = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * index >= struct.unpack_from("<H", data, vtable)[0]:
        return 0
    (offset,) = struct.unpack_from("<H", data, vtable + 4 + 2 * index)
    return _follow(data, table + offset) if offset else 0


def _structs(data: bytes, vector: int, layout: str) -> Iterator[tuple[int, ...]]:
    count = struct.unpack_from("<I", data, vector)[0] if vector else 0
    return struct.iter_unpack(layout, data[vector + 4 :][: count * struct.calcsize(layout)])
