"""The numbers by which callers know a model's clusters, where they carry on an earlier model's.

An algorithm labels its clusters from 0 without gaps, and its model keeps those labels. All that
leaves the model is renumbered, so the rest of the service sees the callers' numbers alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Ints

NOISE = -1


class Numbering(NamedTuple):
    """Maps an algorithm's own labels to cluster numbers."""

    numbers: Ints  # of each label
    used: int  # every number below this is some cluster's, or has been

    def apply(self, labels: Ints) -> Ints:
        """Gives the number of each label. Noise stays noise."""
        numbers = self._extended(int(labels.max(initial=NOISE)) + 1).numbers
        return np.append(numbers, NOISE)[labels]

    def scatter(self, values: NDArray[Any], gap: float, axis: int = 0) -> NDArray[Any]:
        """Moves each label's value to its number, with `gap` at the numbers of no cluster."""
        numbers, used = self._extended(values.shape[axis])
        scattered = np.full((*values.shape[:axis], used, *values.shape[axis + 1 :]), gap)
        np.moveaxis(scattered, axis, 0)[numbers] = np.moveaxis(values, axis, 0)
        return scattered

    def scatter_list(self, values: Sequence[Any]) -> list[Any]:
        """Does as `scatter` for a list, whose gaps are None."""
        labels = self.scatter(np.arange(len(values)), NOISE).tolist()
        return [None if label == NOISE else values[label] for label in labels]

    def _extended(self, count: int) -> "Numbering":
        """Gives unused numbers to the labels that an update has added, up to `count` in all."""
        used = self.used + max(count - len(self.numbers), 0)
        return Numbering(np.append(self.numbers, np.arange(self.used, used)), used)
