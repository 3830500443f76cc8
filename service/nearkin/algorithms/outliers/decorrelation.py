"""A distance under which usual values in an unusual combination are far from other rows.

Its square is the Euclidean one plus that between the rows once their columns are decorrelated
(ZCA-cor: Kessy, Lewin and Strimmer 2018). Mahalanobis' distance alone would shrink the direction in
which a group of outliers lies. Decorrelated columns keep their spreads, and so their weights.
"""

import numpy as np

from nearkin.arrays import Matrix
from nearkin.base.correlations import Correlations
from nearkin.runtime.linalg import eigh, gram, product
from nearkin.search.metrics import Metric


def decorrelated(rows: Matrix, seed: int) -> Metric:
    """Learns the distance from the correlations of these rows."""
    _, spreads, correlations = Correlations.of(rows, seed)
    variances, axes = eigh(correlations)
    whitening = product(axes / np.sqrt(variances), axes.T) * spreads[:, None] / spreads
    both = np.linalg.cholesky(np.eye(len(spreads)) + gram(whitening), upper=True)
    return Metric("mahalanobis", whitening=np.ascontiguousarray(both))
