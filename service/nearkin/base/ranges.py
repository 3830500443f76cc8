"""Quantiles of an amount around its prediction, by normalised conformal prediction.

Each row has a scale: the size of error to expect there. A quantile is the prediction, plus the root
of the scale times that quantile of the training rows' leave-one-out errors, each divided likewise.
The scale itself would spend width on the hardest rows, and be no narrower in the mean than none.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.regression import solve_nonnegative
from nearkin.base.sampling import random_sample

_FLOOR = 0.1  # the least scale, as a part of the mean error
_MOST_HELD = 2048


@dataclass(frozen=True, eq=False)
class Ranges:
    """What leave-one-out errors say about the errors of new rows."""

    bounds: Floats  # the lowest and the highest prediction
    unit: float  # the mean error
    of_terms: Floats  # the scale in `unit`s, as a linear function of `_terms`
    errors: Floats  # sorted, each over the root of its scale and the length's factor
    per_length: float = 0.0  # under a filter, n neighbours widen a range by 1 + this / n

    @staticmethod
    def fit(
        truth: Floats, predicted: Floats, spreads: Floats, lengths: Ints | None = None
    ) -> "Ranges":
        """Learns the scale from held-out rows, by regressing the size of their errors."""
        if not len(truth) or not (unit := float(np.abs(truth - predicted).mean())):
            return Ranges(np.zeros(2), 1.0, np.zeros(4), np.zeros(1))
        bounds, errors = np.array([predicted.min(), predicted.max()]), (truth - predicted) / unit
        terms, scales = _terms(predicted, spreads, bounds, unit), np.ones(len(truth))
        for _ in range(3):  # a large scale makes a noisy error, which should count less
            weighted = terms.T / scales**2
            sizes = np.minimum(np.abs(errors), 4 * scales)
            of_terms = solve_nonnegative(weighted @ terms, weighted @ sizes)
            scales = terms @ of_terms + _FLOOR
        errors /= np.sqrt(scales)
        if lengths is None or not np.ptp(lengths):
            return Ranges(bounds, unit, of_terms, np.sort(errors))
        terms = np.column_stack([np.ones(len(lengths)), 1 / lengths])
        base, extra = solve_nonnegative(terms.T @ terms, terms.T @ np.abs(errors).clip(max=8))
        per_length = float(extra / (base + _FLOOR))
        errors /= 1 + per_length / lengths
        return Ranges(bounds, unit, of_terms, np.sort(errors), per_length)

    def quantiles(
        self, predicted: Floats, spreads: Floats, length: int, levels: Sequence[float]
    ) -> Matrix:
        """Gives a column for each level, for rows that each have `length` neighbours."""
        terms = _terms(predicted, spreads, self.bounds, self.unit)
        scales = (terms * self.of_terms).sum(axis=1) + _FLOOR
        count = len(self.errors)  # a new error is as likely to fall in any gap between these
        errors = np.interp(np.multiply(levels, count + 1) - 1, np.arange(count), self.errors)
        offsets: Matrix = np.outer(
            self.unit * np.sqrt(scales), errors * (1 + self.per_length / length)
        )
        return predicted[:, None] + offsets


def held_out(rows: Ints) -> Ints:
    """Chooses, in order, the rows whose leave-one-out errors calibrate the quantiles."""
    return np.sort(rows[random_sample(len(rows), _MOST_HELD)])


def spreads_of(amounts: Matrix, weights: Matrix | None) -> Floats:
    """Gives the mean absolute deviation of each row."""
    if not len(amounts):  # NumPy's average would divide by their number
        return np.empty(0)
    means = np.average(amounts, axis=1, weights=weights, keepdims=True)
    return np.average(np.abs(amounts - means), axis=1, weights=weights)


def _terms(predicted: Floats, spreads: Floats, bounds: Floats, unit: float) -> Matrix:
    """Gives what errors can grow with: the neighbours' spread, and the amount, either way."""
    within = predicted.clip(*bounds)
    terms = np.full(len(within), unit), spreads, within - bounds[0], bounds[1] - within
    return np.column_stack(terms) / unit
