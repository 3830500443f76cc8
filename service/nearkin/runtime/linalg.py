"""Linear algebra that can be cancelled, where one call to BLAS or LAPACK might take minutes."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import TypeVar, cast

import numpy as np

from nearkin.arrays import Floats, Matrix, Matrix32
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks

Array = TypeVar("Array", Matrix, Matrix32)

_STEP, _SHARED = 2**30, 2**23  # multiplications between checkpoints; worth another thread
_IN_PROCESS = 1200  # rows of a matrix that LAPACK diagonalises in a third of a second
_EIGH = """
import numpy as np
with open(0, "r+b", buffering=0) as file:
    values, vectors = np.linalg.eigh(np.load(file))
    file.seek(0)
    np.save(file, values)
    np.save(file, vectors)
"""


def product(left: Array, right: Array, out: Array | None = None) -> Array:
    """Computes `left @ right` on all cores, some rows at a time."""
    result = cast(Array, np.empty((len(left), right.shape[1]), left.dtype)) if out is None else out
    steps = max(right.size, 1)
    # Fewer than 128 rows would not repay BLAS's copy of `right`.
    rows = min(max(_SHARED // steps, 128), max(_STEP // steps, 16))
    map_chunks(lambda a, b: np.matmul(left[a:b], right, out=result[a:b]), len(left), rows)
    return result


def gram(rows: Matrix) -> Matrix:
    """Computes `rows.T @ rows`, some rows at a time. It takes twice the result's memory."""
    total, step = np.zeros((rows.shape[1],) * 2), max(2 * _STEP // rows.shape[1] ** 2, 64)
    for start in range(0, len(rows), step):
        checkpoint()
        total += rows[start : start + step].T @ rows[start : start + step]
    return total


def eigh(matrix: Matrix) -> tuple[Floats, Matrix]:
    """Computes a symmetric matrix's eigenvalues, rising, and its eigenvectors as columns.

    LAPACK cannot be interrupted, so a large matrix goes to a process that can be killed.
    """
    with scratch():
        reserve(5 * matrix.nbytes, f"Finding the eigenvectors of {len(matrix):,} dimensions")
        if len(matrix) <= _IN_PROCESS:
            checkpoint()
            return np.linalg.eigh(matrix)
        with tempfile.TemporaryFile(buffering=0) as file:
            np.save(file, matrix)
            file.seek(0)
            _run(_EIGH, file.fileno())
            file.seek(0)
            return np.load(file), np.load(file)


def _run(program: str, stdin: int) -> None:
    command = [sys.executable, "-P", "-c", program]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # the same bytes on any core count
    # In a session of its own, so that it outlives a Ctrl-C for as long as the drain does.
    with subprocess.Popen(command, stdin=stdin, env=environment, start_new_session=True) as child:
        try:
            while child.poll() is None:
                checkpoint()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.02)
        finally:
            child.kill()
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, "eigh")
