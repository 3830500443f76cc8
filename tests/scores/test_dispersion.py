import numpy as np
import pytest
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score

from nearkin.scores.dispersion import Dispersion


@pytest.mark.parametrize("offset", [0, 1e15])
@pytest.mark.parametrize("clusters", [2, 300])
def test_equals_scikit_learn_at_any_offset(offset, clusters):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 1000, (1000, 4)).astype(float)
    labels = rng.permutation(1000) % clusters
    inertia = sum(rows[labels == c].var(axis=0).sum() * (labels == c).sum() for c in set(labels))

    found = Dispersion.of(rows + offset, labels)

    assert found.inertia == pytest.approx(inertia, rel=1e-12)
    assert found.davies_bouldin() == pytest.approx(davies_bouldin_score(rows, labels), rel=1e-9)
    assert found.calinski_harabasz() == pytest.approx(calinski_harabasz_score(rows, labels))


def test_a_ratio_over_zero_is_undefined():
    labels = np.array([0, 0, 1, 1])
    assert Dispersion.of(np.array([[0.1], [0.1], [7], [7]]), labels).calinski_harabasz() is None
    assert Dispersion.of(np.array([[-1.0], [1], [-5], [5]]), labels).davies_bouldin() is None
