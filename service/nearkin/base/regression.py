"""Small least-squares problems whose coefficients make no sense below 0."""

import numpy as np

from nearkin.arrays import Floats, Matrix


def solve_nonnegative(gram: Matrix, cross: Floats) -> Floats:
    """Solves normal equations, and sets the most negative coefficient to 0 until none is left."""
    free, sizes = gram.diagonal() > 0, np.sqrt(gram.diagonal())
    while True:
        solution, own = np.zeros(len(cross)), gram[np.ix_(free, free)]
        solution[free] = np.linalg.solve(own + 1e-9 * np.diag(own.diagonal()), cross[free])
        if not (solution < 0).any():
            return solution
        free[(solution * sizes).argmin()] = False
