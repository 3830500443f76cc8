"""All scores of predictions by name, and those of the baseline that they have to beat."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.contract import Target
from nearkin.lazy import lazy
from nearkin.scores.prediction import ClassTally, regression
from nearkin.scores.probability import RANKINGS, log_loss, rankings

_OfClasses = Literal["accuracy", "balanced_accuracy", "precision", "recall", "f1"]
_OfProbabilities = Literal["roc_auc", "average_precision", "log_loss"]
_OfAmounts = Literal["mae", "rmse", "r2"]
ScoreName = Literal[_OfClasses, _OfProbabilities, _OfAmounts]

OF_PROBABILITIES, OF_AMOUNTS = get_args(_OfProbabilities), get_args(_OfAmounts)
LOSSES = ("log_loss", "mae", "rmse")  # lower is better

Scores = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores what was predicted for some rows against what is true of them."""

    predicted: Floats  # as in `truth`: indices into its classes, or amounts
    truth: Target
    probabilities: Matrix | None = None  # a column for each of the truth's classes
    positive: int | None = None  # the class whose ranking is reported; else the mean of all is
    repeats: float = 1.0  # how often the average row stands among these; a copy is no new evidence

    def score(self, name: str) -> float | None:
        """Computes one score, or gives None if it is undefined."""
        if name not in OF_PROBABILITIES:
            return self._of_predictions[name]
        assert self.probabilities is not None
        if name == "log_loss":
            return log_loss(self.probabilities, self._codes)
        return self._summary(self._rankings[name])

    def scores(self) -> Scores:
        """Computes every score that these predictions have."""
        more = () if self.probabilities is None else OF_PROBABILITIES
        return {name: self.score(name) for name in (*self._of_predictions, *more)}

    def per_class(self) -> dict[str, Floats | Ints]:
        """Computes each class's count of rows and its scores, with NaN for an undefined one."""
        ranked = {} if self.probabilities is None else self._rankings
        return {"support": self.tally.support, **self.tally.per_class(), **ranked}

    @lazy
    def tally(self) -> ClassTally:
        """Counts the rows of each class."""
        count = len(self.truth.classes or ())
        return ClassTally.of(self.predicted.astype(np.int64), self._codes, count)

    @lazy
    def constant(self) -> float:
        """Gives what the baseline predicts for every row: the commonest class, or the mean."""
        if self.truth.classes is None:
            values = self.truth.values
            return float(values[0] + (values - values[0]).mean())  # exact for a constant target
        return float(self.tally.support.argmax())

    @lazy
    def baseline(self) -> Scores:
        """Scores the `constant`. Its probabilities are the classes' shares of the rows."""
        if self.truth.classes is None:
            scores = regression(np.full(len(self.predicted), self.constant), self.truth.values)
            return scores if scores["r2"] is None else scores | {"r2": 0.0}
        support = self.tally.support
        chosen, shares = np.arange(len(support)) == self.constant, support / support.sum()
        scores = dict(ClassTally(support * chosen, support.sum() * chosen, support).scores())
        if self.probabilities is not None:
            undefined = np.where((shares > 0) & (shares < 1), 0, np.nan)
            for name, values in zip(RANKINGS, (0.5, shares), strict=True):
                scores[name] = self._summary(values + undefined)
            shares = shares[shares > 0]
            scores["log_loss"] = float((shares * np.log(1 / shares)).sum())
        return scores

    def beats_baseline(self) -> bool:
        """Tells whether accuracy or R² is above the baseline's by over two standard errors."""
        if self.truth.classes is None:
            r2 = self.score("r2") or 0.0
            freedom = len(self.predicted) / self.repeats - 2
            return r2 > 0 and r2 * freedom > 4 * (1 - r2)  # the t-test of a correlation
        # McNemar's test, on the rows that just one of the two gets right.
        right, _, support = self.tally
        commonest = int(self.constant)
        won, lost = right.sum() - right[commonest], support[commonest] - right[commonest]
        return bool(won - lost > 2 * np.sqrt((won + lost) * self.repeats))

    @property
    def _codes(self) -> Ints:
        return self.truth.values.astype(np.int64)

    @lazy
    def _of_predictions(self) -> Scores:
        if self.truth.classes is None:
            return regression(self.predicted, self.truth.values)
        return dict(self.tally.scores())

    @lazy
    def _rankings(self) -> dict[str, Floats]:
        assert self.probabilities is not None
        return rankings(self.probabilities, self._codes)

    def _summary(self, by_class: Floats) -> float | None:
        values = by_class if self.positive is None else by_class[[self.positive]]
        return None if np.isnan(values).all() else float(np.nanmean(values))
