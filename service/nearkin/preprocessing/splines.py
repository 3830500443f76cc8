"""Linear splines: a row's coordinates are the sum of one piecewise-linear function a column.

Each column has sorted knots, and after them one more slot, for a blank number or an unknown
category. A table with a row for each slot then holds all the functions. These classes are stored.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Flags, Floats, Ints, Matrix
from nearkin.kernels.jit import kernel
from nearkin.runtime.threads import map_chunks


@dataclass(frozen=True, eq=False)
class Knots:
    """The values of each column at which its function is known."""

    points: Floats  # one for each slot
    starts: Ints  # each column's first slot, and at the end the number of slots
    categorical: Flags  # the columns whose values are codes, with nothing between them

    def slots(self, column: int) -> slice:
        """Gives the rows of a table that belong to one column."""
        return slice(self.starts[column], self.starts[column + 1])

    def locate(self, values: Matrix) -> Matrix:
        """Gives each cell's position: a slot, plus the fraction of the way to the next one."""
        positions = np.empty(values.shape)
        _locate(self.points, self.starts, self.categorical, values, positions)
        return positions


@dataclass(frozen=True, eq=False)
class Splines:
    """A map from rows of values to coordinates. It is level beyond a column's outer knots."""

    knots: Knots
    table: Matrix  # what each slot adds to each coordinate

    def apply(self, values: Matrix) -> Matrix:
        """Gives the coordinates of rows, in which a blank is NaN."""
        rows = np.zeros((len(values), self.table.shape[1]))

        def apply_chunk(start: int, stop: int) -> None:
            _add_rows(self.knots.locate(values[start:stop]), self.table, rows[start:stop])

        map_chunks(apply_chunk, len(values), 1 + 2**16 // values.shape[1])
        return rows


def interpolate(positions: Matrix, table: Matrix) -> Matrix:
    """Adds up, for each row, what a table with a row for each slot holds at its positions."""
    sums, table = np.zeros((len(positions), table.shape[1])), np.ascontiguousarray(table)

    def add_chunk(start: int, stop: int) -> None:
        _add_rows(positions[start:stop], table, sums[start:stop])

    map_chunks(add_chunk, len(sums), 1 + 2**21 // (positions.shape[1] * table.shape[1]))
    return sums


@kernel
def _locate(
    points: Floats, starts: Ints, categorical: Flags, values: Matrix, positions: Matrix
) -> None:
    for row in range(len(values)):
        for column in range(len(categorical)):
            value, slot, spare = values[row, column], starts[column], starts[column + 1] - 1
            count = spare - slot
            while count > 1:  # finds the last knot at or below the value, without branching
                half = count >> 1
                slot += half * (points[slot + half] <= value)
                count -= half
            low, position = points[slot], float(slot)
            if np.isnan(value) or (categorical[column] and value != low):
                position = spare
            elif slot + 1 < spare:  # halves, since the difference of two floats can overflow
                gap = max(points[slot + 1] / 2 - low / 2, 5e-324)
                position += max(value / 2 - low / 2, 0.0) / gap
            positions[row, column] = position


@kernel
def _add_rows(positions: Matrix, table: Matrix, sums: Matrix) -> None:
    for row in range(len(positions)):
        total = sums[row]
        for position in positions[row]:
            slot = int(position)
            fraction = position - slot
            low, high = table[slot], table[slot + (fraction > 0)]
            for index in range(len(total)):
                total[index] += low[index] + fraction * (high[index] - low[index])
