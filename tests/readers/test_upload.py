"""Long arrays, read or mapped from the file that they wait in."""

import tempfile

import numpy as np
import pytest

from nearkin.readers import upload


@pytest.mark.parametrize("transient", [False, True])
@pytest.mark.parametrize("start", [0, 3, 4, 5000])
def test_an_array_outlives_its_file_and_never_changes_it(monkeypatch, transient, start):
    monkeypatch.setattr(upload, "_CHUNK", 1000)
    values = np.arange(9001, dtype=np.float32)
    with tempfile.TemporaryFile() as file:
        file.write(bytes(start) + values.tobytes() + b"end")
        for _ in range(2):
            file.seek(start)
            found = upload.Upload(file, transient=transient).read_array(len(values), values.dtype)
            assert found.flags.aligned
            assert np.array_equal(found, values)
            found += 1
    assert np.array_equal(found, values + 1)
