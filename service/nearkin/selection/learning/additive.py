"""Fits targets as a sum of one function a column, by ridge regression on the columns' bases.

Each function has its own penalty, which is chosen by the evidence (MacKay 1992).
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.kernels.jit import kernel
from nearkin.preprocessing.splines import Knots, interpolate
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks
from nearkin.selection.learning.bases import Basis

_ROUNDS = 2
_POOLING = 0.3  # how far a function's penalty is drawn to that of the others of its kind


class Moments(NamedTuple):
    """Sums over the rows, in which a row counts for its two nearest slots in each column."""

    gram: Matrix  # slots by slots
    cross: Matrix  # slots by targets
    rows: int

    def centred(self, slots: slice, functions: Matrix) -> Matrix:
        """Shifts functions of one column to a mean of 0."""
        means: Floats = self.gram[slots, slots].sum(axis=0) @ functions / self.rows
        return functions - means

    def covariance(self, slots: slice, centred: Matrix) -> Matrix:
        """Gives the covariances of centred functions of one column."""
        return centred.T @ self.gram[slots, slots] @ centred / self.rows


class Additive(NamedTuple):
    """A fitted additive model."""

    effects: Matrix  # what each slot adds to each target
    influence: Matrix  # slots by slots: how a row's target at one moves the effect at the other

    def leverages(self, positions: Matrix) -> Matrix:
        """Gives how much each training row's target moves its own effect in each column."""
        moved, slots = interpolate(positions, self.influence), positions.astype(np.int64)
        fractions = positions - slots
        low, high = (np.take_along_axis(moved, at, 1) for at in (slots, slots + (fractions > 0)))
        return low + fractions * (high - low)


def moments_of(positions: Matrix, targets: Matrix, slots: int) -> Moments:
    """Adds up the moments of located rows and their targets."""

    def add_chunk(start: int, stop: int) -> tuple[Matrix, Matrix]:
        gram, cross = np.zeros((slots + 1, slots + 1)), np.zeros((slots + 1, targets.shape[1]))
        _add_moments(positions[start:stop], targets[start:stop], gram, cross)
        return gram[:-1, :-1], cross[:-1]

    size = max(-(-len(positions) // 4), 2**21 // positions.shape[1] ** 2)
    grams, crosses = zip(*map_chunks(add_chunk, len(positions), size), strict=True)
    half = sum(grams[1:], grams[0])
    return Moments(half + half.T, sum(crosses[1:], crosses[0]), len(positions))


def fit_additive(bases: list[Basis], knots: Knots, moments: Moments) -> Additive:
    """Fits targets that are centred, and whose variances add up to 1."""
    functions = [
        moments.centred(knots.slots(column), np.hstack([basis.lines, basis.steps]))
        for column, basis in enumerate(bases)
    ]
    transposed, (groups, kinds) = [block.T for block in functions], _penalty_groups(bases)
    gram = _by_blocks(transposed, _by_blocks(transposed, moments.gram).T)
    cross, rows = _by_blocks(transposed, moments.cross), moments.rows
    variances, noise = np.where(kinds, 0.1, 0.5) / len(bases), 0.3
    for remaining in range(_ROUNDS, -1, -1):
        checkpoint()
        penalties = (noise / variances)[groups]
        inverse = _inverse(gram + np.diag(penalties))
        weights = inverse @ cross
        if not remaining:
            break
        freedom = np.bincount(groups, 1 - penalties * inverse.diagonal()).clip(1e-9)
        sizes = np.bincount(groups, np.square(weights).sum(axis=1))
        errors = rows - np.vdot(weights, 2 * cross - gram @ weights)
        noise = max(errors, 1e-4 * rows) / max(rows - freedom.sum(), 1)
        pooled = np.bincount(kinds, sizes)[kinds] / np.bincount(kinds, freedom)[kinds]
        variances = (sizes / freedom + _POOLING * pooled) / (1 + _POOLING) + 1e-9
    influence = _by_blocks(functions, _by_blocks(functions, inverse).T)
    return Additive(_by_blocks(functions, weights), influence)


def _penalty_groups(bases: list[Basis]) -> tuple[Ints, Ints]:
    """Gives the penalty that each function shares, and each penalty's kind: lines or steps."""
    sizes = np.array([(basis.lines.shape[1], basis.steps.shape[1]) for basis in bases]).ravel()
    used = np.flatnonzero(sizes)
    return np.repeat(np.arange(len(used)), sizes[used]), used % 2


def _by_blocks(blocks: list[Matrix], matrix: Matrix) -> Matrix:
    """Multiplies a matrix from the left by the block-diagonal matrix of these blocks."""
    parts = np.split(matrix, np.cumsum([block.shape[1] for block in blocks[:-1]]))
    return np.vstack([block @ part for block, part in zip(blocks, parts, strict=True)])


def _inverse(positive: Matrix) -> Matrix:
    """Inverts a positive definite matrix, in a quarter of the work of a general one."""
    from scipy.linalg import lapack  # it is slow to import

    if not len(positive):
        return positive
    lower = lapack.dpotri(lapack.dpotrf(positive.T, lower=True)[0], lower=True)[0]
    inverse: Matrix = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


@kernel
def _add_moments(positions: Matrix, targets: Matrix, half: Matrix, cross: Matrix) -> None:
    """Adds to a matrix that, with its transpose, makes the Gram matrix."""
    for row in range(len(positions)):
        for column in range(positions.shape[1]):
            first = int(positions[row, column])
            beyond = positions[row, column] - first
            for slot in range(first, first + 1 + (beyond > 0)):
                share, sums = 1 - beyond if slot == first else beyond, half[slot]
                for index in range(targets.shape[1]):
                    cross[slot, index] += share * targets[row, index]
                sums[first] += share * (1 - beyond) / 2
                sums[first + 1] += share * beyond / 2
                for position in positions[row, :column]:
                    other = np.uint64(position)
                    part = share * (position - other)
                    sums[other] += share - part
                    sums[other + np.uint64(1)] += part
