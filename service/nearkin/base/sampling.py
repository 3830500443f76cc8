"""Seeded samples of a table's rows."""

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix


def random_sample(rows: int, size: int, seed: int = 0) -> Ints:
    """Draws up to `size` of so many rows without repeats, and lists them in rising order."""
    return np.sort(np.random.default_rng(seed).choice(rows, min(size, rows), replace=False))


def stratified_sample(rows: Matrix, size: int, seed: int) -> Ints:
    """Picks up to `size` rows at even steps along a random direction, and lists them in its order.

    So each group of rows gets close to its due share, whatever the order of the table.
    """
    along = np.einsum("ij,j->i", rows, np.random.default_rng(seed).normal(size=rows.shape[1]))
    size = min(size, len(rows))
    chosen: Ints = along.argsort()[(2 * np.arange(size) + 1) * len(rows) // (2 * size)]
    return chosen


def rough_middle(rows: Matrix) -> Floats:
    """Gives each column's median among a few evenly spaced rows."""
    few = np.sort(rows[:: 1 + len(rows) // 128], axis=0)
    middle: Floats = few[len(few) // 2]
    return middle
