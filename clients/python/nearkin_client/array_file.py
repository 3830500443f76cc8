"""A NumPy array as the .npy file that it would be saved as, with no copy of it in memory."""

import io
import os
from typing import Any

_CHUNK = 2**20


class ArrayFile:
    """Has the methods by which httpx measures a file, rewinds it and sends it."""

    def __init__(self, array: Any) -> None:
        import numpy as np

        array, header = np.ascontiguousarray(array), io.BytesIO()
        np.lib.format.write_array_header_1_0(
            header, np.lib.format.header_data_from_array_1_0(array)
        )
        self._header, self._cells = header.getvalue(), array.reshape(-1).view(np.uint8).data
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._header) + len(self._cells))[whence]
        return self._position

    def read(self, _size: int) -> bytes:
        """Gives the next chunk, which is larger than httpx asks for, as each costs it some time."""
        start = self._position - len(self._header)
        chunk = self._header[start:] if start < 0 else bytes(self._cells[start : start + _CHUNK])
        self._position += len(chunk)
        return chunk
