"""Which cluster each row of a table is in, and how much it counts."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Ints, Matrix, widened
from nearkin.lazy import lazy
from nearkin.runtime.tasks import checkpoint

SAMPLE_ROWS = 20_000
_FEWEST_SAMPLED = 300  # of a cluster that has so many
PROBE_ROWS = 4096
_CHUNK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Membership:
    """Puts rows in `count` groups, numbered from 0. A row of weight 0 counts nowhere."""

    groups: Ints
    count: int
    weights: Floats
    rows: Ints | None = None  # the table's rows that these are; None for all of them

    @lazy
    def totals(self) -> Floats:
        """Gives each group's weight."""
        return self.sums(self.weights)

    @lazy
    def effective_sizes(self) -> tuple[Floats, Floats]:
        """Gives the rows that each group is worth in a test, and that the rest are (Kish 1965)."""
        totals, squares = self.totals, self.sums(self.weights**2)
        inside = ratio(totals**2, squares)
        return inside, ratio((totals.sum() - totals) ** 2, squares.sum() - squares)

    def sums(self, values: Floats) -> Floats:
        """Adds up one value a row in each group."""
        return np.bincount(self.groups, values, self.count).astype(np.float64)

    def take(self, positions: Ints) -> "Membership":
        """Gives the membership of some of these rows."""
        rows = positions if self.rows is None else self.rows[positions]
        return Membership(self.groups[positions], self.count, self.weights[positions], rows)

    @lazy
    def sample(self) -> "Membership":
        """Draws a seeded sample with enough of every group, weighted to stand for all rows."""
        counts = self.weights > 0
        if len(self.groups) > SAMPLE_ROWS:
            quota = max(_FEWEST_SAMPLED, SAMPLE_ROWS // self.count)
            chances = ratio(quota, np.bincount(self.groups[counts], minlength=self.count))
            counts &= np.random.default_rng(0).random(len(counts)) < chances[self.groups]
        some = self.take(np.flatnonzero(counts))
        weights = some.weights * ratio(self.totals, some.totals)[some.groups]
        return Membership(some.groups, self.count, weights, some.rows)

    @lazy
    def probe(self) -> Ints:
        """Gives the few of these rows on which two traits are compared, by their positions."""
        return np.arange(0, len(self.groups), 1 + len(self.groups) // PROBE_ROWS)

    def members(self, group: int) -> Ints:
        """Gives the positions of a group's rows, in order."""
        order, bounds = self._sorted
        return order[bounds[group] : bounds[group + 1]]

    def column_sums(self, numbers: AnyMatrix, complete: bool) -> tuple[Matrix, Matrix]:
        """Gives each group's weighted sum of each column, and the weight of its filled cells."""
        from scipy.sparse import csc_array  # slow to import

        sums, filled = np.zeros((2, self.count, numbers.shape[1]))
        step = max(self.count, 1 + _CHUNK_CELLS // max(numbers.shape[1], 1))
        for start in range(0, len(numbers), step):
            checkpoint()
            block, rows = widened(numbers[start : start + step]), slice(start, start + step)
            entries = self.weights[rows], self.groups[rows], np.arange(len(block) + 1)
            adding = csc_array(entries, shape=(self.count, len(block)))
            if not complete:
                blank = np.isnan(block)
                block = np.where(blank, 0.0, block)
                filled += adding @ ~blank
            sums += adding @ block
        return sums, filled + self.totals[:, None] if complete else filled

    @lazy
    def _sorted(self) -> tuple[Ints, Ints]:
        narrow = self.groups.astype(np.min_scalar_type(self.count))  # for NumPy's radix sort
        sizes = np.bincount(self.groups, minlength=self.count)
        return np.argsort(narrow, kind="stable"), np.append(0, sizes.cumsum())


def ratio(above: Floats | float, below: Floats | Ints | float) -> Floats:
    """Divides, and gives 0 where there is nothing to divide by."""
    return np.divide(above, below, np.zeros(np.broadcast(above, below).shape), where=below > 0)
