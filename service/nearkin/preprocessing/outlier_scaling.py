"""Scales columns for a search for outliers, which must show what other scales are meant to hide."""

from dataclasses import replace

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, widened
from nearkin.preprocessing.encoders import Boolean, OneHot
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.scaling import Scaling
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.tables.statistics import Statistics

_GAP = 5  # times as far from the median as the next value
_MOST_FAR = 0.01  # of a column's values


def without_far_values(features: Features, statistics: Statistics, rows: AnyMatrix) -> Statistics:
    """Takes each amount's mean and spread without the few values that a gap parts from the rest.

    Otherwise one age of 9999 would make an age of 250 look usual.
    """
    reach = np.maximum(statistics.high - statistics.mean, statistics.mean - statistics.low)
    suspect = (reach > _GAP * statistics.deviation) & ~features.of_type("category", "vector")
    mean, squares = statistics.mean.copy(), statistics.squares.copy()
    with scratch():
        reserve(32 * len(rows) if suspect.any() else 0, "Choosing the scale")
        for column in np.flatnonzero(suspect).tolist():
            checkpoint()
            filled = int(statistics.count[column])
            values = np.sort(widened(rows[:, column]))[:filled]  # NaN goes last
            middle, most = values[len(values) // 2], 1 + int(_MOST_FAR * len(values))
            ends = np.concatenate([values[: most + 1], values[-most - 1 :]])
            farthest = np.sort(np.abs(ends - middle))[: -most - 2 : -1]
            beyond_gaps = farthest[1:][(farthest[:-1] > _GAP * farthest[1:]) & (farthest[1:] > 0)]
            if len(beyond_gaps):
                rest = values[np.abs(values - middle) <= beyond_gaps[-1]]
                mean[column], squares[column] = rest.mean(), rest.var() * len(values)
    return replace(statistics, mean=mean, squares=squares)


def with_rarity_weights(scaling: Scaling, features: Features, statistics: Statistics) -> Scaling:
    """Makes a rare value of a category count for more, and a constant column count at all."""
    unit, least = scaling.unit.copy(), 0.5 / statistics.count.max()
    # A constant gets the spread that it would have if one row held twice its value, or 1 for 0.
    constant = unit == 0
    unit[constant] = np.where(statistics.mean, np.abs(statistics.mean), 1)[constant] * least**0.5
    for name, encoder in features.encoders.items():
        shares = statistics.mean[span := features.blocks[name].span]
        if isinstance(encoder, OneHot):
            unit[span] /= _rarities(shares, least)
        elif isinstance(encoder, Boolean):
            unit[span] /= _rarities(np.append(shares, 1 - shares), least).max()
    return replace(scaling, unit=unit)


def _rarities(shares: Floats, least: float) -> Floats:
    """Weights each value by how much rarer it is than a typical row's, unless many are as rare.

    Under the square root, which standardises, rare values would outdo most slips in an amount.
    """
    shares = np.maximum(shares, least)
    as_rare = (shares <= shares[:, None] + least) @ shares
    rarities: Floats = np.cbrt(np.maximum(np.minimum(shares @ shares / shares, 1 / as_rare), 1))
    return rarities
