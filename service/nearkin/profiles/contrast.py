"""How a column differs between one cluster and all other rows, on one scale for every type.

The effect size is Cliff's delta (1993): the chance that a row of the cluster has a higher value
than a row outside it, less the chance that it has a lower one. For a category, a blank or a word,
that is the difference of the two shares. It runs from -1 to 1, and no outlier moves it.
"""

from collections.abc import Hashable
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from nearkin.arrays import Flags, Floats, Ints
from nearkin.profiles.membership import Membership, ratio

Kind = Literal["mean", "middle", "date", "share", "blank", "words"]

_SMALL = 0.15  # a lesser effect is negligible
_SMALL_IF_DOUBLED = 0.05  # 12% against 5% matters, though the difference is small
_VISIBLE = 0.03  # against all rows, which a cluster of nearly all of them hardly differs from
_OVERWHELMING, _FEW_TESTS = 0.75, 100
_FALSE_ALARMS = 0.05
_DENSE_CELLS = 2**20


class Trait(NamedTuple):
    """One way in which a cluster differs from the other rows."""

    column: str
    kind: Kind
    value: Any
    overall: Any
    effect: float
    label: str  # such as "low Age"
    phrase: str  # such as "Age 27"
    baseline: str  # such as "37"; empty if the phrase stands alone
    category: str | None = None
    words: tuple[str, ...] = ()

    def text(self, overall: str = " overall") -> str:
        """Words the trait, as in "Age 27 against 37 overall"."""
        return f"{self.phrase} against {self.baseline}{overall}" if self.baseline else self.phrase


class Comparison(NamedTuple):
    """One figure of every cluster, side by side. Each list ends with that of all rows."""

    heading: str
    values: list[Any]
    texts: list[str]
    effects: Floats  # of the clusters alone; 0 for a difference that is slight or may be chance


class Contrast(Protocol):
    """One column's differences in every cluster."""

    @property
    def name(self) -> str:
        """Gives the column's name."""

    @property
    def strengths(self) -> Floats:
        """Gives how well the column marks each cluster, from 0 (it has no trait) to about 1."""

    def trait(self, group: int) -> Trait | None:
        """Describes a cluster with some strength, unless rounding hides the difference."""

    def aspect(self, group: int) -> Hashable:
        """Names what a cluster's trait is about, such as one of a category's values."""

    def scores(self, aspect: Any) -> Floats:
        """Measures an aspect in the sample's probe rows, so that two traits can be correlated."""

    def comparison(self, aspect: Any) -> Comparison | None:
        """Gives an aspect's figure for every cluster, if it is of use beside other clusters'."""


class Evidence(NamedTuple):
    """Decides which of a column's differences are worth telling."""

    tests: int  # made in all, among which chance alone would find some differences
    is_feature: bool

    def accepts(
        self,
        members: Membership,
        groups: Ints,
        here: Floats,
        rest: Floats,
        effects: Floats,
        dispersion: float = 1.0,
    ) -> Flags:
        """Marks the groups whose mean score, from 0 to 1, differs much and not by chance.

        This is a quasi-binomial G-test at Bonferroni's limit. `dispersion` is the scores' variance
        over that of flags with their mean. One of a few features can mark even a tiny cluster.
        """
        inside, outside = (sizes[groups] for sizes in members.effective_sizes)
        pooled = ratio(inside * here + outside * rest, inside + outside)
        deviance = 2 * (inside * divergence(here, pooled) + outside * divergence(rest, pooled))
        limit = dispersion * NormalDist().inv_cdf(_FALSE_ALARMS / 2 / self.tests) ** 2
        size = np.abs(effects)
        doubled = (here >= 2 * rest) & (size >= _SMALL_IF_DOUBLED)
        is_trusted = self.is_feature and self.tests <= _FEW_TESTS
        certain = (deviance > limit) | (is_trusted & (size >= _OVERWHELMING))
        visible = size * (1 - members.totals[groups] / members.totals.sum()) >= _VISIBLE
        accepted: Flags = certain & visible & (doubled | (size >= _SMALL)) & (inside > 0)
        return accepted


class Shares(NamedTuple):
    """The share of each group's rows that have each value, for the pairs that occur, in order."""

    members: Membership
    evidence: Evidence
    groups: Ints
    codes: Ints
    here: Floats
    rest: Floats
    overall: Floats  # by code
    marks: Flags  # the value is commoner in the group than in the rest, and not by chance

    @classmethod
    def tally(
        cls, members: Membership, rows: Ints | slice, codes: Ints, width: int, evidence: Evidence
    ) -> "Shares":
        """Counts the `codes`, from 0 up to `width`, that these rows have."""
        cells, weights = members.groups[rows] * width + codes, members.weights[rows]
        if members.count * width <= _DENSE_CELLS:
            sums = np.bincount(cells, weights)
            cells = np.flatnonzero(sums)
            sums = sums[cells]
        else:
            cells, inverse = np.unique(cells, return_inverse=True)
            sums = np.bincount(inverse, weights)
        return cls.of(members, cells, sums.astype(np.float64), width, evidence)

    @classmethod
    def of(
        cls, members: Membership, cells: Ints, sums: Floats, width: int, evidence: Evidence
    ) -> "Shares":
        """Takes the weight in each of some cells of the table of groups by `width` values."""
        groups, codes = np.divmod(cells, width)
        by_code, totals = np.bincount(codes, sums, width).astype(np.float64), members.totals
        here = ratio(sums, totals[groups])
        rest = ratio(by_code[codes] - sums, totals.sum() - totals[groups])
        evidence = evidence._replace(tests=evidence.tests * max(width - 1, 1))
        marks = (here > rest) & evidence.accepts(members, groups, here, rest, here - rest)
        return cls(members, evidence, groups, codes, here, rest, by_code / totals.sum(), marks)

    def of_value(self, code: int) -> tuple[Floats, Floats]:
        """Gives every group's share of one value, and its effect where that is worth telling."""
        totals, here, pairs = self.members.totals, np.zeros(self.members.count), self.codes == code
        here[self.groups[pairs]] = self.here[pairs]
        rest = ratio(here @ totals - here * totals, totals.sum() - totals)
        told = self.evidence.accepts(self.members, np.arange(len(here)), here, rest, here - rest)
        return here, np.where(told, here - rest, 0.0)

    def marking(self, group: int, by: Floats) -> Ints:
        """Gives the pairs that mark a group, those with the highest `by` first."""
        start, stop = np.searchsorted(self.groups, [group, group + 1])
        pairs = start + np.flatnonzero(self.marks[start:stop])
        return pairs[np.argsort(-by[pairs], kind="stable")]  # type: ignore[no-any-return]


def divergence(share: Floats, expected: Floats) -> Floats:
    """Gives the Kullback-Leibler divergence of one share of rows from another."""
    share, expected = (np.clip(each, 1e-12, 1 - 1e-12) for each in (share, expected))
    return share * np.log(share / expected) + (1 - share) * np.log((1 - share) / (1 - expected))
