"""A record's file, in the safetensors format.

The header's metadata holds the format's version and the summary. The tensors are the record's
arrays, then `tree` (the JSON that joins them), then `checksum` (XXH3-128 of all bytes before it).
The file is streamed here, since the safetensors library copies it whole while it holds the GIL.
"""

import json
import math
from collections.abc import Iterator, Mapping
from io import BufferedIOBase
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from nearkin.errors import Conflict
from nearkin.store.backend import Chunk
from nearkin.store.migrations import MIGRATIONS
from nearkin.store.serialisation import Deserialiser, Serialiser, json_array, too_new

FORMAT = 2

_CHUNK = 2**20
_MAX_HEADER = 100_000_000  # as in safetensors
_NUMBERS = [np.dtype(f"<{code}") for code in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()]  # noqa: SIM905
_DTYPES = {"BOOL": np.dtype(bool)} | {f"{t.kind.upper()}{8 * t.itemsize}": t for t in _NUMBERS}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


class Damaged(Conflict):
    """A stored file that is not as it was written. Writing the record again mends it."""

    code = "damaged_record"


class Writer:
    """Yields the bytes of a record's file, whose `size` it knows beforehand."""

    def __init__(self, record: object, summary: Mapping[str, Any]) -> None:
        serialiser = Serialiser()
        tree = serialiser.serialise(record)
        # The widest first, so that every tensor is aligned.
        widest = sorted(enumerate(serialiser.arrays), key=lambda pair: -pair[1].itemsize)
        self._tensors = {str(at): array for at, array in widest} | {"tree": json_array(tree)}
        text = json.dumps(summary, separators=(",", ":"))
        metadata = {"format": str(FORMAT), "summary": text, "seal": _seal(str(FORMAT), text)}
        header: dict[str, Any] = {"__metadata__": metadata}
        end = 0
        for name, array in (self._tensors | {"checksum": np.empty(16, np.uint8)}).items():
            start, end = end, end + array.nbytes
            dtype = _NAMES[array.dtype.newbyteorder("<")]
            header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [start, end]}
        encoded = json_array(header).tobytes()
        encoded += b" " * (-len(encoded) % 8)
        self._header = len(encoded).to_bytes(8, "little") + encoded
        self.size = len(self._header) + end

    def __iter__(self) -> Iterator[Chunk]:
        checksum = xxhash.xxh3_128(self._header)
        yield self._header
        for array in self._tensors.values():
            for chunk in _chunks(np.atleast_1d(array)):
                checksum.update(chunk)
                yield chunk
        yield checksum.digest()


class Reader:
    """Reads the header, and so the `summary`, at once, and the arrays only on demand."""

    def __init__(self, file: BufferedIOBase, size: int) -> None:
        self._file = file
        prefix = file.read(8)
        length = int.from_bytes(prefix, "little")
        encoded = file.read(length if length <= min(size, _MAX_HEADER) else 0)
        self._checksum = xxhash.xxh3_128(prefix + encoded)
        try:
            header = json.loads(encoded)
            metadata = header.pop("__metadata__")
            version, text = metadata["format"], metadata["summary"]
            if metadata["seal"] != _seal(version, text):
                raise Damaged("its summary does not match its checksum")
            self._version = int(version)
            if self._version > FORMAT:
                raise too_new()
            self.summary: dict[str, Any] = json.loads(text)
            del header["checksum"]
            self._layout = {name: (t["shape"], _DTYPES[t["dtype"]]) for name, t in header.items()}
            sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in self._layout.values()]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Damaged("its header cannot be read") from error
        if 8 + length + sum(sizes) + 16 != size:
            raise Damaged("it is not of the size that its header states")

    def record(self, cls: Any, inner: type | None = None) -> Any:
        """Reads the record as today's `cls`. `inner` is the class in a field typed as `Any`."""
        tensors = {name: np.empty(*layout) for name, layout in self._layout.items()}
        for array in tensors.values():
            flat = array.reshape(-1).view(np.uint8).data
            for start in range(0, len(flat), _CHUNK):
                chunk = flat[start : start + _CHUNK]
                self._file.readinto(chunk)
                self._checksum.update(chunk)
        if self._file.read() != self._checksum.digest():
            raise Damaged("its content does not match its checksum")
        tree = json.loads(tensors.pop("tree").tobytes())
        arrays = [tensors[str(at)] for at in range(len(tensors))]
        return Deserialiser(arrays, inner, MIGRATIONS.get(self._version, {})).deserialise(tree, cls)


def _seal(version: str, summary: str) -> str:
    return xxhash.xxh3_64_hexdigest(f"{version} {summary}".encode())


def _chunks(array: NDArray[Any]) -> Iterator[memoryview]:
    """Yields the bytes in C order. A strided array is copied a few rows at a time."""
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    step = max(1, _CHUNK * len(array) // max(1, array.nbytes))
    for start in range(0, len(array), step):
        rows = np.ascontiguousarray(array[start : start + step], array.dtype.newbyteorder("<"))
        yield rows.reshape(-1).view(np.uint8).data
