"""A file that came with a request."""

import mmap
import os
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from nearkin.readers.file_part import FilePart
from nearkin.runtime.threads import map_chunks

_CHUNK = 2**23


@dataclass(frozen=True)
class Upload:
    """Holds an open file, and what the request said about it."""

    file: IO[bytes]
    name: str = ""
    media_type: str = ""
    charset: str | None = None
    transient: bool = False  # nothing that is read from it outlives the request

    @property
    def size(self) -> int:
        """Measures the file in bytes, which moves its position to the end."""
        return self.file.seek(0, os.SEEK_END)

    @property
    def extension(self) -> str:
        """Gives the name's extension in lower case, with its dot."""
        return PurePath(self.name).suffix.lower()

    def rewound(self) -> IO[bytes]:
        """Gives the file, positioned at its start."""
        self.file.seek(0)
        return self.file

    def read_array(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Reads `count` values from the file's position. Writing to them never changes the file.

        Most of a long read's time goes to the first touch of new memory, so all cores share it, or
        the file is mapped instead. A mapping holds a descriptor and the file's space on disk for as
        long as the array lives, and so only a `transient` upload gets one.
        """
        if (size := count * dtype.itemsize) < 2 * _CHUNK:
            values = np.empty(count, dtype)
            self.file.readinto(values.view(np.uint8).data)  # type: ignore[attr-defined]
            return values
        raw = getattr(self.file, "raw", None)
        descriptor, first = raw.place() if isinstance(raw, FilePart) else (self.file.fileno(), 0)
        first += self.file.tell()
        if self.transient and first % dtype.alignment == 0:
            mapped = mmap.mmap(descriptor, first + size, access=mmap.ACCESS_COPY)
            return np.frombuffer(mapped, dtype, count, first)
        values = np.empty(count, dtype)
        target = values.view(np.uint8).data

        def read(start: int, stop: int) -> None:
            while start < stop and (
                count := os.preadv(descriptor, [target[start:stop]], first + start)
            ):
                start += count

        map_chunks(read, size, _CHUNK)
        return values

    def path(self) -> str:
        """Gives a path for a reader that opens files itself. The file has no other name."""
        descriptor = self.file.fileno()
        self.rewound().flush()
        return f"/dev/fd/{descriptor}"
