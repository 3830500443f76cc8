"""The change of units that makes the blocks comparable, and gives each its weight."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import AnyMatrix, Flags, Floats, Matrix, widened
from nearkin.base.contract import CATEGORICAL_METRICS
from nearkin.errors import InvalidInput
from nearkin.kernels.jit import kernel
from nearkin.messages import quote
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import FitSettings, Scale
from nearkin.runtime.threads import map_chunks
from nearkin.tables.statistics import Statistics, medians, quantiles

_NORMAL_IQR = 1.349  # in standard deviations
_LINEAR = 2.0  # units from the median, within which `robust` changes no proportion
_NO_TAILS = np.empty(0)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Maps each column of the matrix to (value - origin) / unit."""

    origin: Floats
    unit: Floats  # 0 for a constant column, all of whose values become 0
    # Under `robust`: beyond this scaled size, a column grows only as the logarithm of a logarithm.
    tail: Floats | None = None

    def apply(self, rows: AnyMatrix, scaled: Matrix) -> Matrix:
        """Scales the rows into `scaled`, which may be the same array."""
        tail = _NO_TAILS if self.tail is None else self.tail
        map_chunks(
            lambda a, b: _scale(widened(rows[a:b]), self.origin, self.unit, tail, scaled[a:b]),
            len(rows),
            1 + 2**18 // rows.shape[1],
        )
        return scaled

    def undo(self, points: NDArray[Any]) -> NDArray[np.float64]:
        """Turns scaled points back into the caller's units. The last axis is the columns."""
        if self.tail is not None:
            beyond = np.abs(points) > self.tail
            step = np.where(beyond, self.tail, 1) / _LINEAR
            excess = np.where(beyond, np.abs(points) / step - _LINEAR, 0)
            stretched = np.sign(points) * step * (_LINEAR + np.expm1(np.expm1(excess)))
            points = np.where(beyond, stretched, points)
        unscaled: NDArray[np.float64] = points * self.unit + self.origin
        return unscaled


def learn_scaling(
    features: Features,
    statistics: Statistics,
    sample: Matrix,
    scale: Scale,
    settings: FitSettings,
    weights: Mapping[str, float],
) -> Scaling | None:
    """Scales the amounts, fits the other blocks to a typical one of them, and applies `weights`.

    Gives None if that changes nothing.
    """
    if settings.metric in ("haversine", *CATEGORICAL_METRICS):
        if scale != "none" or weights:
            field = "feature_weights" if weights else "scale"
            raise InvalidInput(
                f"Scaling would spoil the {settings.metric} metric. Leave `{field}` out."
            )
        return None
    if scale == "none" and not (features.encoders or weights):
        return None
    deviation, amounts = statistics.deviation, _amounts(features, scale)
    origin, unit = np.zeros(len(amounts)), np.ones(len(amounts))
    if scale != "none":
        own_origin, own_unit = _units(scale, statistics, sample)
        origin[amounts], unit[amounts] = own_origin[amounts], own_unit[amounts]
        if (lost := ~np.isfinite(unit) | ((unit == 0) & (statistics.high > statistics.low))).any():
            raise InvalidInput(
                f"The values of {quote(features.names[lost.argmax()])} are too large or too small "
                "to scale. Send them in other units."
            )
    typical = 1.0 if scale == "robust" else _typical(features, amounts, deviation, unit)
    for name, encoder in features.encoders.items():
        span = features.blocks[name].span
        if encoder.differing:  # two numbers typically differ by the root of 2 deviations
            unit[span] = encoder.differing ** (1 / settings.power) / (math.sqrt(2) * typical)
        elif not amounts[span.start]:
            origin[span], unit[span] = statistics.mean[span], _norm(deviation[span]) / typical
    tail = np.where(amounts, _LINEAR, np.inf) if scale == "robust" else None
    for name, weight in weights.items():
        unit[span := features.blocks[name].span] /= weight
        if tail is not None:
            tail[span] *= weight
    unchanged = tail is None and not origin.any() and np.allclose(unit, 1, rtol=1e-15, atol=0)
    return None if unchanged else Scaling(origin, unit, tail)


def _amounts(features: Features, scale: Scale) -> Flags:
    """Marks the columns that `scale` applies to. The other blocks are then fitted to those."""
    numbers = features.of_type("number", "latitude", "longitude")
    dates, vectors = features.of_type("date"), features.of_type("vector")
    if scale == "none":  # days are nobody's choice of unit, so they yield to any other
        return numbers | vectors if (numbers | vectors).any() else dates
    return vectors if vectors.all() else numbers | dates


def _units(scale: Scale, statistics: Statistics, sample: Matrix) -> tuple[Floats, Floats]:
    """Gives the origin and the unit of each column."""
    if scale == "standard":
        return statistics.mean, statistics.deviation
    with np.errstate(over="ignore"):
        span = statistics.high - statistics.low
    if scale == "minmax":
        return statistics.low, span
    low, middle, high = quantiles(sample, (0.25, 0.5, 0.75))
    # Where most rows have one value, as debts and flags do, the unit is the others' usual gap.
    gaps = medians(np.where(sample == middle, np.nan, np.abs(sample - middle)))
    return middle, np.where(high > low, (high - low) / _NORMAL_IQR, np.where(gaps > 0, gaps, span))


def _typical(features: Features, amounts: Flags, deviation: Floats, unit: Floats) -> float:
    """Gives the standard deviation of the median block of amounts, once it is scaled."""
    scaled = np.divide(deviation, unit, np.zeros(len(unit)), where=amounts & (unit > 0))
    vectors = [name for name, encoder in features.encoders.items() if encoder.type == "vector"]
    norms = [_norm(scaled[features.blocks[name].span]) for name in vectors]
    spreads = np.append(scaled[~features.of_type("vector")], norms)
    return float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0


def _norm(values: Floats) -> float:
    return math.hypot(*values.tolist())


@kernel
def _scale(rows: Matrix, origin: Floats, unit: Floats, tail: Floats, scaled: Matrix) -> None:
    for row in range(len(rows)):
        for column in range(len(unit)):
            value = (rows[row, column] - origin[column]) / unit[column]
            scaled[row, column] = value if unit[column] else 0.0
        for column in range(len(tail)):
            value, step = scaled[row, column], tail[column] / _LINEAR
            if abs(value) > tail[column]:
                excess = math.log1p(math.log1p(abs(value) / step - _LINEAR))
                scaled[row, column] = math.copysign(tail[column] + step * excess, value)
