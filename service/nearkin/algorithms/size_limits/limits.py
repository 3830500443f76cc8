"""The least and the greatest size of a cluster, and the arithmetic of what they allow."""

import math
from collections.abc import Callable
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from nearkin.arrays import Floats, Ints
from nearkin.base.contract import Training
from nearkin.base.fields import NonNegative, NotBoolean, Positive
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.messages import counted

_ROUNDING = 1e-12  # of a sum of weights, so that 0.1 and 0.2 fit in 0.3


class Limits(NamedTuple):
    """Holds what a request's limits come to for its rows."""

    low: float  # no cluster is empty, so this is at least the lightest row
    high: float
    total: float
    step: float  # every size is a multiple of this; 0 if the weights are not whole numbers
    weighted: bool
    rows: int  # that have weight

    @classmethod
    def of(
        cls, min_size: float | None, max_size: float | None, rows: int, weights: Floats | None
    ) -> "Limits":
        """Works out the limits for these rows, or refuses a row that no cluster can hold."""
        total, step, lightest = float(rows), 1.0, 1.0
        if weights is not None:
            total, rows = float(weights.sum()), int(np.count_nonzero(weights))
            lightest = float(weights.min(initial=np.inf, where=weights > 0))
            is_whole = total < 2**40 and np.array_equal(weights, weights.round())
            step = float(np.gcd.reduce(weights.astype(np.int64))) if is_whole else 0.0
            if max_size is not None and weights.max() > max_size:
                error = InvalidRow(
                    int(weights.argmax()),
                    f"has a `sample_weight` of {_amount(weights.max())}, but `max_size` is "
                    f"{_amount(max_size)}, and a row is not split. Raise it, or split the row.",
                )
                error.code = "impossible_sizes"
                raise error
        low, high = max(min_size or 0, lightest), min(max_size or total, total)
        if step:
            low, high = step * float(np.ceil(low / step)), step * (high // step)
        return cls(low, high, total, step, weights is not None, rows)

    @property
    def counts(self) -> range:
        """Gives the numbers of clusters among which the total can be shared."""
        fewest = math.ceil(self.total / self.high * (1 - _ROUNDING)) if self.high else 2**62
        return range(fewest, int(min(self.total / self.low * (1 + _ROUNDING), 2**62 - 1)) + 1)

    @property
    def tolerance(self) -> float:
        """Gives the rounding error that a cluster's size may have."""
        return 0.0 if self.step else _ROUNDING * self.high

    def beyond(self, sizes: Floats | Ints) -> Floats:
        """Gives by how much each size is too large or, as a negative amount, too small."""
        beyond = sizes - sizes.clip(self.low, self.high)
        return np.where(np.abs(beyond) > self.tolerance, beyond, 0.0)

    def require(self, asked: int | str) -> None:
        """Refuses limits that this many clusters, or under `auto` any number, cannot meet."""
        counts, count = self.counts, asked if isinstance(asked, int) else None
        if count is None and counts:
            return
        if count and (count in counts or count > self.rows):  # the fit itself refuses too many
            return
        has = f"`sample_weight` adds up to {_amount(self.total)}"
        has = has if self.weighted else f"the data has {counted(int(self.total), 'row')}"
        if count is None:  # the two nearest counts show why
            fewest = max(counts.stop - 1, 1)
            sums = [self._too_few(fewest)] if fewest < counts.start else []
            sums.append(self._too_many(counts.stop))
            why = f"{', and '.join(sums)}, but {has}. Widen the limits"
        elif count < counts.start:
            least = self._rounded(self.total / count, math.ceil)
            why = f"{self._too_few(count)}, but {has}. Raise `max_size` to {least}"
        else:
            most = self._rounded(self.total / count, math.floor)
            why = f"{self._too_many(count)}, but {has}. Lower `min_size` to {most}"
        if counts:
            bound = counts[0] if count and count < counts.start else counts[-1]
            why += f", or ask for {counted(bound, 'cluster')}"
        if self.step > 1:
            why += f". Every `sample_weight` is a multiple of {_amount(self.step)}"
        raise InvalidInput(f"The sizes cannot be met: {why}.", code="impossible_sizes")

    def not_packed(self, count: int, heaviest: float) -> InvalidInput:
        """Builds the error for limits that the total meets, but no sharing of whole rows did."""
        return InvalidInput(
            f"No way was found to share the rows among {counted(count, 'cluster')} of "
            f"{_amount(self.low)} to {_amount(self.high)}: the mean size is "
            f"{_amount(self.total / count)}, but a row is not split, and one weighs "
            f"{_amount(heaviest)}. Widen the limits, or ask for another number of clusters.",
            code="impossible_sizes",
        )

    def _too_few(self, count: int) -> str:
        size, total = _amount(self.high), _amount(count * self.high)
        return f"{counted(count, 'cluster')} of at most {size} can hold {total}"

    def _too_many(self, count: int) -> str:
        size, total = _amount(self.low), _amount(count * self.low)
        return f"{counted(count, 'cluster')} of at least {size} would need {total}"

    def _rounded(self, size: float, direction: Callable[[float], int]) -> str:
        step = self.step or 10.0 ** (math.floor(math.log10(size)) - 3)
        return _amount(step * direction(size / step))


class SizeFields(BaseModel):
    """Holds the request fields that limit the clusters' sizes."""

    min_size: Annotated[int, Field(ge=0, le=2**53), NotBoolean] | NonNegative | None = Field(
        None, description="The fewest rows of a cluster or, with `sample_weight`, its least weight."
    )
    max_size: Annotated[int, Field(gt=0, le=2**53), NotBoolean] | Positive | None = Field(
        None, description="The most rows of a cluster or, with `sample_weight`, its most weight."
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if (self.min_size or 0) > (self.max_size or math.inf):
            raise ValueError(f"`min_size` is {self.min_size}, above `max_size`, {self.max_size}")
        return self

    @property
    def is_limited(self) -> bool:
        """Tells whether any limit was sent."""
        return bool(self.min_size or self.max_size)

    def limits(self, training: Training) -> Limits | None:
        """Works out the limits for these rows, if any were sent."""
        if not self.is_limited:
            return None
        return Limits.of(self.min_size, self.max_size, len(training.rows), training.weights)


def _amount(value: float) -> str:
    return f"{value:,.12g}"
