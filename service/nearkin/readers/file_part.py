"""A file of a multipart form, which is read where it lies in the body."""

import io
import os
import shutil
import tempfile
from typing import IO, Any


class FilePart(io.RawIOBase):
    """Reads `size` bytes of another file from `start` on, as if they were a file of their own."""

    def __init__(self, body: IO[bytes], start: int, size: int) -> None:
        self._body: Any = body
        self._start, self._size, self._position = start, size, 0
        self._copy: IO[bytes] | None = None

    def readable(self) -> bool:
        """Says that it can be read."""
        return True

    def seekable(self) -> bool:
        """Says that it can be read in any order."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Moves to a position within the part, but never before its start."""
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer as far as the part goes, and returns the count of bytes."""
        self._body.seek(self._start + min(self._position, self._size))
        count: int = self._body.readinto(memoryview(buffer)[: max(self._size - self._position, 0)])
        self._position += count
        return count

    def readall(self) -> bytes:
        """Reads the rest in one call."""
        self._body.seek(self._start + min(self._position, self._size))
        rest: bytes = self._body.read(max(self._size - self._position, 0))
        self._position += len(rest)
        return rest

    def place(self) -> tuple[int, int]:
        """Gives the descriptor of the file that it is a part of, and its own start there."""
        return self._body.fileno(), self._start

    def fileno(self) -> int:
        """Gives the descriptor of a copy, for a reader that maps the file or passes it on."""
        if self._copy is None:
            self._copy = tempfile.TemporaryFile()  # noqa: SIM115  # it is closed with this one
            shutil.copyfileobj(FilePart(self._body, self._start, self._size), self._copy)
            self._copy.seek(0)
        return self._copy.fileno()

    def close(self) -> None:
        """Deletes any copy, and leaves the body open."""
        if self._copy:
            self._copy.close()
        super().close()
