"""How close predictions come to their target."""

import numpy as np

from nearkin.arrays import Floats, IntMatrix, Ints


def classification(predicted: Ints, target: Ints) -> dict[str, float]:
    """Computes accuracy, and macro precision, recall and F1 over the classes in either list.

    A ratio with no rows under it is 0.
    """
    count = int(max(predicted.max(), target.max())) + 1
    right = np.bincount(target[predicted == target], minlength=count)
    guessed, actual = np.bincount(predicted, minlength=count), np.bincount(target, minlength=count)
    present = guessed + actual > 0
    right, guessed, actual = right[present], guessed[present], actual[present]
    return {
        "accuracy": float(right.sum() / len(target)),
        "precision": float(np.mean(right / np.maximum(guessed, 1))),
        "recall": float(np.mean(right / np.maximum(actual, 1))),
        "f1": float(np.mean(2 * right / (guessed + actual))),
    }


def confusion(predicted: Ints, target: Ints, count: int) -> IntMatrix:
    """Counts the confusion matrix, with true classes as rows and predicted ones as columns."""
    return np.bincount(target * count + predicted, minlength=count**2).reshape(count, count)


def regression(predicted: Floats, target: Floats) -> dict[str, float | None]:
    """Computes MAE, RMSE and R². R² is None for a constant target."""
    # A power of two divides exactly, and keeps the squares of any amounts within float64.
    unit = 2.0 ** (np.frexp(max(np.abs(predicted).max(), np.abs(target).max()))[1] - 1)
    errors = predicted / unit - target / unit
    squared, variance = np.mean(errors**2), np.var(target / unit - target[0] / unit)
    return {
        "mae": float(np.abs(errors).mean()) * float(unit),
        "rmse": float(np.sqrt(squared)) * float(unit),
        "r2": float(1 - squared / variance) if variance else None,
    }
