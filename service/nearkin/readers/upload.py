"""A file that came with a request."""

import os
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO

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

    def read_into(self, target: memoryview) -> None:
        """Fills `target` from the file's position. All cores share a long read.

        Most of its time goes to the first touch of new memory, and not to the file.
        """
        if len(target) < 2 * _CHUNK:
            self.file.readinto(target)  # type: ignore[attr-defined]
            return
        raw = getattr(self.file, "raw", None)
        descriptor, first = raw.place() if isinstance(raw, FilePart) else (self.file.fileno(), 0)
        first += self.file.tell()

        def read(start: int, stop: int) -> None:
            while start < stop and (
                count := os.preadv(descriptor, [target[start:stop]], first + start)
            ):
                start += count

        map_chunks(read, len(target), _CHUNK)

    def path(self) -> str:
        """Gives a path for a reader that opens files itself. The file has no other name."""
        descriptor = self.file.fileno()
        self.rewound().flush()
        return f"/dev/fd/{descriptor}"
