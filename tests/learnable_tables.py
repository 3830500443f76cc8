"""Tables whose target depends on a few of their columns, in known ways."""

import numpy as np


def houses(rows, seed=0):
    """`price` depends on `area`, `town` and their product, and on whether `age` is blank."""
    rng = np.random.default_rng(seed)
    area, town, blank = rng.uniform(1, 4, rows), rng.integers(4, size=rows), rng.random(rows) < 0.2
    price = area * (1 + town % 2 * 2) + town + 2 * blank + rng.normal(size=rows) * area**2 / 20
    return {
        "area": area.tolist(),
        "town": np.array(["Oslo", "Lima", "Pune", "Kobe"])[town].tolist(),
        "age": np.where(blank, None, rng.uniform(0, 90, rows)).tolist(),
        **{f"noise_{letter}": rng.normal(size=rows).tolist() for letter in "abcde"},
        "price": price.tolist(),
    }


def graded(rows, seed=0):
    """The same houses, with three classes of `grade` in place of the price."""
    table = houses(rows, seed)
    grades = np.array(["low", "mid", "top"])[np.digitize(table.pop("price"), [5, 11])]
    return table | {"grade": grades.tolist()}
