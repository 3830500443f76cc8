"""The learner's arithmetic, against plain float64 computations."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from nearkin.selection.learning import nca
from nearkin.selection.learning.additive import fit_additive, moments_of
from nearkin.selection.learning.bases import bases_of, knots_of


def test_the_gradient_is_that_of_a_leave_one_out_vote():
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(128, 3)), rng.normal(size=(128, 2))

    def error(logs):
        distances = np.sqrt(cdist(*[rows * np.exp(logs)] * 2, "sqeuclidean") + 1e-4)
        np.fill_diagonal(distances, np.inf)
        return np.square(softmax(-distances, axis=1) @ targets - targets).sum()

    examples = nca.Examples.of(rows, targets, np.arange(128))
    found, slopes = nca._measure(examples, examples)
    expected = [(error(step) - error(-step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert found == pytest.approx(error(np.zeros(3)), rel=0.01)
    assert 2 * slopes == pytest.approx(expected, abs=0.15 * np.abs(expected).max())


def test_moments_and_leverages_are_those_of_the_dense_design():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=200), rng.integers(5, size=200), rng.random(200)])
    values[::9, 0], categorical = np.nan, np.array([False, True, False])
    targets = np.sin(6 * values[:, 2:]) + rng.normal(size=(200, 1))
    targets = (targets - targets.mean()) / targets.std()
    bases = bases_of(values, categorical)
    knots = knots_of(bases, categorical)
    positions, slots = knots.locate(values), np.arange(len(knots.points))
    design = (1 - np.abs(positions[:, :, None] - slots)).clip(0).sum(axis=1)
    moments = moments_of(positions, targets, len(slots))
    assert moments.gram == pytest.approx(design.T @ design)
    assert moments.cross == pytest.approx(design.T @ targets)
    additive = fit_additive(bases, knots, moments)
    hat = design @ additive.influence @ design.T
    assert design @ additive.effects == pytest.approx(hat @ targets)
    assert additive.leverages(positions).sum(axis=1) == pytest.approx(hat.diagonal())
