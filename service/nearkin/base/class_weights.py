"""The weights that give a rare class as much of a say as a common one."""

import numpy as np

from nearkin.arrays import Floats
from nearkin.base.contract import Target


def class_totals(target: Target, row_weights: Floats | None) -> Floats:
    """Adds up the weights of each class's rows."""
    codes = target.values.astype(np.int64)
    return np.bincount(codes, row_weights, len(target.classes or ())).astype(np.float64)


def balancing_weights(totals: Floats) -> Floats:
    """Gives each class the weight that makes all totals equal. None is above 1."""
    lightest = totals[totals > 0].min(initial=totals.max())
    weights = np.ones(len(totals))
    np.divide(lightest, totals, out=weights, where=totals > 0)
    return weights
