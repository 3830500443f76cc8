"""A mixed table with no errors in it, into which a test can put some."""

import numpy as np


def staff(rows=600):
    """Pay rises with seniority, which age limits, and doubles for a manager."""
    rng = np.random.default_rng(0)
    age, manages = rng.integers(20, 66, rows), rng.random(rows) < 0.3
    seniority = ((age - 18) * rng.uniform(0.6, 1, rows)).round()
    pay = (30_000 + 500 * seniority + rng.normal(0, 1500, rows)) * (1 + manages)
    return {
        "age": age.tolist(),
        "seniority": seniority.tolist(),
        "pay": pay.round().tolist(),
        "role": np.where(manages, "manager", "clerk").tolist(),
        "paid_on": (np.datetime64("2024-03-01") + rng.integers(30, size=rows)).astype(str).tolist(),
    }


def spoilt(row, **cells):
    """The table with these cells in one row."""
    table = staff()
    for name, value in cells.items():
        table[name][row] = value
    return table
