"""Contrasts a column of numbers or dates: by its ranks, though it is told by its means."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats
from nearkin.plots.canvas import plain
from nearkin.preprocessing.dates import format_date
from nearkin.profiles import formatting
from nearkin.profiles.contrast import Comparison, Evidence, Kind, Trait
from nearkin.profiles.membership import Membership, ratio

_MIDDLE = 0.6  # what keeping to the middle of the range counts for, beside being high or low
_LEAST_MIDDLE = 0.33  # against all rows, as a large cluster is easily between two small ones
_CROWDED_END = 0.4  # of the rows on the least or the greatest value, which leaves no middle
_YEARS = 1800, 2100
_LABELS = {  # of a cluster whose values are low, and high
    "number": ("low {}", "high {}"),
    "flag": ("less often {}", "more often {}"),
    "year": ("early {}", "late {}"),
    "date": ("early {}", "late {}"),
    "latitude": ("further south", "further north"),
    "longitude": ("further west", "further east"),
}


class Sums(NamedTuple):
    """Each group's weighted sum of a column over all its rows, and the weight that is not blank."""

    values: Floats
    weights: Floats


class Amounts:
    """Implements `Contrast`. A cluster's values are high, low, or all near the middle."""

    def __init__(
        self,
        name: str,
        type: str,
        sums: Sums,
        sample: Membership,
        values: Floats,
        evidence: Evidence,
    ) -> None:
        """Takes the `values` of the sample, of which some differ and any may be NaN."""
        filled = np.flatnonzero(~np.isnan(values))
        self.name, self._type, self._sample, self._values = name, type, sample, values
        members = sample if len(filled) == len(values) else sample.take(filled)
        distinct, codes = np.unique(values[filled], return_inverse=True)
        weights = np.bincount(codes, members.weights).astype(np.float64)
        with np.errstate(all="ignore"):
            self._means, self._mean = sums.values / sums.weights, sums.values.sum()
            self._mean /= sums.weights.sum()
            sides = np.sign(self._means - self._mean)
            self._spread = float(values[filled].std())
        if type == "number" and distinct.tolist() == [0, 1]:
            self._type = "flag"
        elif type == "number" and _are_years(distinct):
            self._type = "year"

        ranks = _ranks(weights)
        self._effects = _effects(members, ranks[codes], evidence)
        # A few extreme values can turn a mean against the ranks. Neither then tells the truth.
        self._effects[~(self._effects * sides > 0)] = 0
        self._central = np.zeros(sample.count)
        if max(weights[0], weights[-1]) < _CROWDED_END * weights.sum():
            _, folded = np.unique(-np.abs(ranks - 0.5), return_inverse=True)
            nearness = _ranks(np.bincount(folded, weights).astype(np.float64))[folded]
            self._central = _effects(members, nearness[codes], evidence)
            is_wide = self._central * (1 - members.totals / weights.sum()) < _LEAST_MIDDLE
            self._central[is_wide | ~np.isfinite(self._means)] = 0
        self.strengths = np.maximum(np.abs(self._effects), _MIDDLE * self._central)
        scores = np.full(len(values), 0.5)
        scores[filled] = ranks[codes]
        self._scores = scores[sample.probe]

    def trait(self, group: int) -> Trait | None:
        """Tells a cluster's mean, or else the range of its middle values."""
        name, mean, effect = plain(self.name), self._means[group], float(self._effects[group])
        values = self._value(mean), self._value(self._mean)
        if abs(effect) < self.strengths[group]:
            label = f"mid-range {name}"
            phrase, effect = f"{label}, mostly {self._range(group)}", float(self._central[group])
            return Trait(self.name, "middle", *values, effect, label, phrase, "")
        here, overall = self._text(mean), self._text(self._mean)
        if here == overall or not (here and overall):
            return None
        kind: Kind = "date" if self._type == "date" else "mean"
        label = _LABELS.get(self._type, _LABELS["number"])[effect > 0].format(name)
        phrase = f"{name}: {here}" if name[-1].isdigit() else f"{name} {here}"
        if self._type == "date":
            phrase = f"{name} around {here}"
        elif self._type == "flag":
            phrase = f"{name} in {here}"
        elif self._type in ("latitude", "longitude"):
            phrase = f"{label}, at {phrase}"
        return Trait(self.name, kind, *values, effect, label, phrase, overall)

    def aspect(self, group: int) -> None:
        """Gives None, since every trait is about the same numbers."""

    def scores(self, aspect: None) -> Floats:
        """Gives the ranks, with a blank in the middle."""
        return self._scores

    def comparison(self, aspect: None) -> Comparison:
        """Gives the means."""
        means = [*self._means.tolist(), float(self._mean)]
        values, texts = list(map(self._value, means)), list(map(self._text, means))
        return Comparison(self.name, values, texts, self._effects)

    def _value(self, mean: float) -> float | str | None:
        if not np.isfinite(mean):
            return None
        return format_date(mean, self._spread < 2) if self._type == "date" else float(mean)

    def _text(self, value: float) -> str:
        if self._type == "date":
            return formatting.date(value, self._spread)
        if self._type == "flag":
            return formatting.percentage(value)
        return formatting.amount(float(value), self._spread, is_year=self._type == "year")

    def _range(self, group: int) -> str:
        """Words the range of the middle four fifths of a cluster's values."""
        rows = self._sample.members(group)
        values, weights = self._values[rows], self._sample.weights[rows]
        ends = np.nanquantile(values, [0.1, 0.9], weights=weights, method="inverted_cdf")
        return " to ".join(dict.fromkeys(map(self._text, ends.tolist())))


def _are_years(distinct: Floats) -> bool:
    return bool(_YEARS[0] <= distinct[0] and distinct[-1] <= _YEARS[1] and not (distinct % 1).any())


def _ranks(weights: Floats) -> Floats:
    """Gives the middle rank, from 0 to 1, of each of the sorted values that have these weights."""
    ranks: Floats = (weights.cumsum() - weights / 2) / weights.sum()
    return ranks


def _effects(members: Membership, ranks: Floats, evidence: Evidence) -> Floats:
    """Gives each group's Cliff's delta against the rest, or 0 if it is not worth telling."""
    low, span, totals = ranks.min(), np.ptp(ranks), members.totals
    scores = (ranks - low) / (span or 1)  # of two values, these are flags
    sums, total = members.sums(members.weights * scores), totals.sum()
    here, rest = ratio(sums, totals), ratio(sums.sum() - sums, total - totals)
    mean, effects = sums.sum() / total, 2 * span * (here - rest)
    dispersion = ratio(members.weights @ (scores - mean) ** 2 / total, mean * (1 - mean))
    groups = np.arange(members.count)
    accepted = evidence.accepts(members, groups, here, rest, effects, float(dispersion))
    return np.where(accepted, effects, 0.0)
