import subprocess

import numpy as np
import pytest

from nearkin.errors import Cancelled, TooLarge
from nearkin.runtime import linalg
from nearkin.runtime.memory import Budget, Reservation, charging
from nearkin.runtime.tasks import TaskContext, running

ROWS = np.random.default_rng(0).normal(size=(300, 70))


@pytest.fixture(autouse=True)
def _all_is_large(monkeypatch):
    monkeypatch.setattr(linalg, "_STEP", 1)
    monkeypatch.setattr(linalg, "_IN_PROCESS", 0)


def test_the_results_are_numpys():
    np.testing.assert_allclose(linalg.product(ROWS, ROWS.T), ROWS @ ROWS.T, atol=1e-12)
    np.testing.assert_allclose(matrix := linalg.gram(ROWS), ROWS.T @ ROWS, atol=1e-12)
    values, vectors = linalg.eigh(matrix)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix))
    np.testing.assert_allclose(vectors * values @ vectors.T, matrix, atol=1e-10)


def test_a_cancel_kills_the_eigensolver(monkeypatch):
    task, children, start = TaskContext(), [], subprocess.Popen

    def start_and_cancel(*arguments, **options):
        children.append(start(*arguments, **options))
        task.cancelled = True
        return children[-1]

    monkeypatch.setattr(linalg, "_EIGH", "import time; time.sleep(600)")
    monkeypatch.setattr(subprocess, "Popen", start_and_cancel)
    with running(task), pytest.raises(Cancelled):
        linalg.eigh(np.eye(3))
    assert [child.returncode for child in children] == [-9]


def test_the_eigensolver_reserves_its_workspace():
    with charging(Reservation(Budget(4 * 8 * 100**2))), pytest.raises(TooLarge):
        linalg.eigh(np.eye(100))
