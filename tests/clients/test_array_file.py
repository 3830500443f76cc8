"""The client sends an array as the file that NumPy would save."""

import io

import numpy as np
import pytest

from nearkin_client.array_file import ArrayFile

ROWS = np.arange(600_000, dtype=np.float32).reshape(-1, 6)


@pytest.mark.parametrize("array", [ROWS, ROWS.T, ROWS[::3, 1], ROWS.astype(">i8")])
def test_it_reads_as_the_array_each_time_that_it_is_sent(array):
    file = ArrayFile(array)
    for _ in range(2):
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        content = b"".join(iter(lambda: file.read(2**16), b""))
        assert len(content) == size
        np.testing.assert_array_equal(np.load(io.BytesIO(content)), array, strict=True)
