"""Keeps an earlier fit's scaling in a refit, so that rows move only if the data has."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.preprocessing.preparation import Preparation
from nearkin.preprocessing.scaling import Scaling
from nearkin.preprocessing.translation import Translation

_ALIKE = 2.0  # times the old spread, or a part of it, within which a column has its old units


class EarlierScaling(NamedTuple):
    """Holds an earlier preparation, and how widely its rows were spread in the caller's units."""

    preparation: Preparation
    spreads: Floats

    @classmethod
    def of(cls, preparation: Preparation, prepared: Matrix) -> "EarlierScaling":
        """Measures a sample of the earlier fit's prepared rows."""
        return cls(preparation, _spreads(preparation.unscale_points(prepared)))

    def steadied(self, scaling: Scaling, new: Preparation, rows: Matrix) -> Scaling:
        """Gives a `robust` scaling of these unscaled rows the old units, in columns that are alike.

        Quartiles jump in a column of few distinct values, and its weight jumps with them.
        """
        old = self.preparation.scaling
        if old is None or old.tail is None or scaling.tail is None:
            return scaling
        translation = Translation.between(new, self.preparation)
        own, other = translation.source_columns, translation.target_columns
        now, before = _spreads(rows)[own], self.spreads[other]
        # Only amounts have a tail, which starts where their `feature_weights` put it.
        kept = np.isfinite(scaling.tail[own]) & (scaling.tail[own] == old.tail[other])
        kept &= (now < _ALIKE * before) & (before < _ALIKE * now)
        own, other = own[kept], other[kept]
        origin, unit = scaling.origin.copy(), scaling.unit.copy()
        origin[own], unit[own] = old.origin[other], old.unit[other]
        return replace(scaling, origin=origin, unit=unit)


def _spreads(rows: Matrix) -> Floats:
    """Computes each column's mean distance from its median."""
    spreads: Floats = np.abs(rows - np.median(rows, axis=0)).mean(axis=0)
    return spreads
