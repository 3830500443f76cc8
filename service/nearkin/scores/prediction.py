"""How close predictions come to their target."""

import numpy as np

from nearkin.arrays import Floats, IntMatrix, Ints


def classification(predicted: Ints, target: Ints) -> dict[str, float]:
    """Macro means are over the classes in either list; a ratio with no rows under it is 0."""
    count = int(max(predicted.max(), target.max())) + 1
    right = np.bincount(target[predicted == target], minlength=count)
    claimed, actual = np.bincount(predicted, minlength=count), np.bincount(target, minlength=count)
    present = claimed + actual > 0
    right, claimed, actual = right[present], claimed[present], actual[present]
    return {
        "accuracy": float(right.sum() / len(target)),
        "precision": float(np.mean(right / np.maximum(claimed, 1))),
        "recall": float(np.mean(right / np.maximum(actual, 1))),
        "f1": float(np.mean(2 * right / (claimed + actual))),
    }


def confusion(predicted: Ints, target: Ints, count: int) -> IntMatrix:
    """A row a true class, a column a predicted one."""
    return np.bincount(target * count + predicted, minlength=count**2).reshape(count, count)


def regression(predicted: Floats, target: Floats) -> dict[str, float | None]:
    """R² is None for a constant target."""
    # A power of two divides exactly, and keeps the squares of any amounts within float64.
    unit = 2.0 ** (np.frexp(max(np.abs(predicted).max(), np.abs(target).max()))[1] - 1)
    errors = predicted / unit - target / unit
    squared, variance = np.mean(errors**2), np.var(target / unit - target[0] / unit)
    return {
        "mae": float(np.abs(errors).mean()) * float(unit),
        "rmse": float(np.sqrt(squared)) * float(unit),
        "r2": float(1 - squared / variance) if variance else None,
    }
