"""How close predictions come to their target."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, IntMatrix, Ints


class ClassTally(NamedTuple):
    """Counts the rows of each class, from which all scores of predicted classes follow."""

    right: Ints
    predicted: Ints
    support: Ints  # the rows that truly are of the class

    @classmethod
    def of(cls, predicted: Ints, target: Ints, count: int) -> "ClassTally":
        """Counts predictions of `count` classes."""
        outcomes = np.bincount(2 * target + (predicted == target), minlength=2 * count)
        wrong, right = outcomes.reshape(count, 2).T
        return cls(right, np.bincount(predicted, minlength=count), wrong + right)

    def per_class(self) -> dict[str, Floats]:
        """Computes each class's precision, recall and F1. A ratio with no rows under it is 0."""
        return {
            "precision": self.right / np.maximum(self.predicted, 1),
            "recall": self.right / np.maximum(self.support, 1),
            "f1": 2 * self.right / np.maximum(self.predicted + self.support, 1),
        }

    def scores(self) -> dict[str, float]:
        """Computes both accuracies, and the macro means over the classes in either list."""
        ratios, present = self.per_class(), self.predicted + self.support > 0
        return {
            "accuracy": float(self.right.sum() / self.support.sum()),
            "balanced_accuracy": float(ratios["recall"][self.support > 0].mean()),
            **{name: float(values[present].mean()) for name, values in ratios.items()},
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
