"""A distance under which usual values in an unusual combination are far from other rows.

Its square is the Euclidean one plus that between the rows once their columns are decorrelated
(ZCA-cor: Kessy, Lewin and Strimmer 2018). Mahalanobis' distance alone would shrink the direction in
which a group of outliers lies. Decorrelated columns keep their spreads, and so their weights.
"""

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.base.correlations import SAMPLE, Correlations
from nearkin.runtime.linalg import eigh, gram, product
from nearkin.search.metrics import Metric

_MOST_BIAS = 1 / 8  # in standard deviations of a squared distance, about


def decorrelated(rows: Matrix, seed: int) -> Metric:
    """Learns the distance from the correlations of these rows."""
    _, spreads, correlations = Correlations.of(rows, seed)
    variances, axes = eigh(correlations)
    whitening = product(axes / np.sqrt(variances), axes.T) * spreads[:, None] / spreads
    weight = _weight(min(len(rows), SAMPLE), spreads)
    both = np.linalg.cholesky(np.eye(len(spreads)) + weight * gram(whitening), upper=True)
    return Metric("mahalanobis", whitening=np.ascontiguousarray(both))


def _weight(rows: int, spreads: Floats) -> float:
    """Gives the decorrelated part less weight where so few rows show correlations by chance.

    The rows that were learnt from fit those, so a new row's squared distance is greater by about
    columns / rows of the total variance. In full, that would flag many usual rows.
    """
    variances = np.square(spreads / spreads.max())
    bias = variances.sum() * len(spreads) / rows
    return min(1.0, float(_MOST_BIAS * np.linalg.norm(variances) / bias))
