"""The change of units that makes columns comparable."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Matrix
from nearkin.errors import InvalidInput
from nearkin.kernels.jit import kernel
from nearkin.messages import quote
from nearkin.runtime.threads import map_chunks
from nearkin.tables.statistics import Statistics

_UNEVEN = 10


@dataclass(frozen=True, eq=False)
class Scaling:
    origin: Floats
    unit: Floats  # 0 for a constant column, all of whose values become 0

    @classmethod
    def learn(cls, scale: str, statistics: Statistics, names: tuple[str, ...]) -> "Scaling":
        with np.errstate(over="ignore"):
            span = statistics.high - statistics.low
        origin, unit = (
            (statistics.low, span) if scale == "minmax" else (statistics.mean, statistics.deviation)
        )
        if (lost := ~np.isfinite(unit) | ((unit == 0) & (span > 0))).any():
            raise InvalidInput(
                f"The values of {quote(names[lost.argmax()])} are too large or too small to "
                "scale. Send them in other units."
            )
        return cls(origin, unit)

    def apply(self, rows: Matrix, scaled: Matrix) -> Matrix:
        """Writes into `scaled`, which may be `rows`."""
        map_chunks(
            lambda start, stop: _scale(
                rows[start:stop], self.origin, self.unit, scaled[start:stop]
            ),
            len(rows),
            1 + 2**18 // rows.shape[1],
        )
        return scaled

    def undo(self, points: NDArray[Any]) -> NDArray[np.float64]:
        unscaled: NDArray[np.float64] = points * self.unit + self.origin
        return unscaled


def is_uneven(statistics: Statistics) -> bool:
    """Whether the widest column would drown the typical one."""
    deviations = np.sort(statistics.deviation)
    return bool(deviations[-1] > _UNEVEN * deviations[(len(deviations) - 1) // 2])


@kernel
def _scale(rows: Matrix, origin: Floats, unit: Floats, scaled: Matrix) -> None:
    for row in range(len(rows)):
        for column in range(len(unit)):
            value = (rows[row, column] - origin[column]) / unit[column]
            scaled[row, column] = value if unit[column] else 0.0
