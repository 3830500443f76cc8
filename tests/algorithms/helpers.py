"""What the tests of the algorithms share."""

from nearkin.base.contract import Training
from nearkin.search.metrics import Metric


def fit_with_defaults(algorithm, rows, **params):
    """Chooses values for `auto`, and then fits, as the service does."""
    training = Training(rows, Metric())
    return algorithm.fit(training, algorithm.resolve(training, algorithm.params(**params))[0])
