"""Fills a blank amount with the value that the rest of its row predicts.

A search for outliers needs this, as the median would make a large house with no price look cheap.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.base.contract import Shape
from nearkin.base.correlations import Correlations, correlations_memory
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.missing import Blanks
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint

_SWEEPS = 8  # over the columns, so that several blanks in a row settle together
_BATCH = 4096


@dataclass(frozen=True, eq=False)
class Imputer:
    """Holds the ridge regression of each prepared column on all the others."""

    means: Floats
    residuals: Matrix  # each line turns a centred row into that column's error of prediction

    @classmethod
    def learn(cls, rows: Matrix) -> "Imputer":
        """Learns from prepared rows, whose own blanks hold medians."""
        with scratch():
            reserve(correlations_memory(Shape(*rows.shape)), "Learning to fill in blanks")
            means, spreads, correlations = Correlations.of(rows)
            precision = np.linalg.inv(correlations)
            return cls(means, precision * (spreads / precision.diagonal())[:, None] / spreads)

    def fill(self, rows: Matrix, blanks: Blanks, features: Features) -> None:
        """Replaces the medians in the blank cells of prepared rows, but not in a category's."""
        blocks = (features.blocks[name] for name in blanks)
        gapped = {b.span.start: blanks[b.name] for b in blocks if b.encoder.type != "category"}
        for start in range(0, len(rows) if gapped else 0, _BATCH):
            checkpoint()
            batch = rows[start : start + _BATCH]
            cells = [(np.flatnonzero(f[start : start + _BATCH]), c) for c, f in gapped.items()]
            for at, column in cells * _SWEEPS:
                batch[at, column] -= (batch[at] - self.means) @ self.residuals[column]
