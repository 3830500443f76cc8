"""What each column adds to the distances, and notes where that is not what a caller would think."""

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Matrix, widened
from nearkin.base.contract import CATEGORICAL_METRICS
from nearkin.messages import Note, quote
from nearkin.preprocessing.features import Features

_DECIDES = 0.95


def distance_shares(features: Features, rows: Matrix, metric: str | None, power: float) -> Floats:
    """Gives each block's share of the typical distance between these prepared rows.

    That is its share of the mean sum of the differences to the metric's power.
    """
    if metric == "haversine" and rows.shape[1] == 2:  # east of the first row, in degrees of arc
        east = (rows[:, 1] - rows[0, 1] + 180) % 360 * np.cos(np.radians(rows[:, 0].mean()))
        rows = np.c_[rows[:, 0], east]
    centred = rows - rows[0]
    centred /= np.abs(centred).max() or 1  # so that no power overflows
    if metric in CATEGORICAL_METRICS or power != 2:
        gaps = np.abs(centred - centred[np.random.default_rng(0).permutation(len(rows))])
        powers = gaps > 0 if metric in CATEGORICAL_METRICS else gaps ** min(power, 8)
        terms = powers.mean(axis=0)
    else:
        centred -= np.ones(len(rows)) @ centred / len(rows)  # `var` is slow on narrow rows
        terms = np.ones(len(rows)) @ np.square(centred, out=centred)
        terms = np.sign(terms) if metric == "mahalanobis" else terms
    sums: Floats = terms
    if len(terms) > len(features.columns):
        sums = np.add.reduceat(terms, [block.span.start for block in features.blocks.values()])
    return sums / (sums.sum() or 1)


def dominance_notes(features: Features, shares: Floats) -> list[Note]:
    """Names the column that decides nearly every distance, if there is one."""
    if np.count_nonzero(shares) < 2 or shares.max() < _DECIDES:
        return []
    return [
        f"{quote(features.columns[shares.argmax()])} decides {min(shares.max(), 0.99):.0%} of the "
        "typical distance. If the columns have different units, send `scale`: standard."
    ]


def matrix_notes(rows: AnyMatrix) -> list[Note]:
    """Warns if the rows look like those of a matrix of distances or similarities."""
    square = len(rows) == rows.shape[1] > 2 and rows[0, 0] in (0, 1) and rows[0, 1] == rows[1, 0]
    if not (square and (rows.diagonal() == rows[0, 0]).all()):
        return []
    checked = range(min(len(rows), 100))
    if not all(np.allclose(widened(rows[row]), widened(rows[:, row])) for row in checked):
        return []
    return [
        f"The table looks like a {'similarity' if rows[0, 0] else 'distance'} matrix, but its rows "
        "are taken as coordinates. Send the rows that it was computed from."
    ]
