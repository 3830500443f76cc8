"""Splines give what NumPy's interpolation gives."""

import numpy as np
import pytest

from nearkin.preprocessing.splines import Knots, Splines


@pytest.mark.parametrize("count", [1, 2, 3, 8, 13])
def test_numbers_are_interpolated_and_categories_looked_up(count):
    rng = np.random.default_rng(count)
    points, table = np.sort(rng.normal(size=count)), rng.normal(size=(count + 4, 1))
    starts = np.array([0, count + 1, count + 4])
    knots = Knots(np.append(points, [0, 3, 7, 0]), starts, np.array([False, True]))
    numbers = np.concatenate([points, 2 * rng.normal(size=50), [np.nan]])
    codes = rng.choice([1.0, 3, 5, 7, 9], len(numbers))
    expected = np.append(np.interp(numbers[:-1], points, table[:count, 0]), table[count, 0])
    expected += table[[{3: -3, 7: -2}.get(code, -1) for code in codes], 0]
    found = Splines(knots, table).apply(np.column_stack([numbers, codes]))
    assert found.ravel() == pytest.approx(expected)
