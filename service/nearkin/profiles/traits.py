"""Chooses the traits of each cluster from the contrasts of all columns."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats
from nearkin.profiles.contrast import Comparison, Contrast, Trait
from nearkin.profiles.membership import PROBE_ROWS
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint

_MOST_TRAITS, _IN_SUMMARY = 8, 3
_MOST_TRIED = 40  # columns for one cluster, however many of them repeat another
# Traits that are correlated so closely are one fact, or are too alike to share a summary.
# A flag and a number without ties reach 0.87 at most, so they are never alike.
_SAME, _ALIKE = 0.97, 0.9
_AFTERTHOUGHT = 0.25  # of the first trait's strength, below which one stays out of the summary
_KEPT_SCORES = 256

Aspect = tuple[int, Hashable]  # a contrast's position, and one of its aspects


class Traits(NamedTuple):
    """What sets one cluster apart."""

    distinguishing: list[Trait]  # the strongest first, with each column once
    leading: list[Trait]  # those of them that the summary tells


class TraitChooser:
    """Chooses each cluster's traits, and remembers them for the comparison of all clusters."""

    def __init__(self, contrasts: Sequence[Contrast]) -> None:
        reserve(8 * PROBE_ROWS * min(_KEPT_SCORES, 4 * len(contrasts)), "The profile")
        self._contrasts = contrasts
        self._strengths = np.array([contrast.strengths for contrast in contrasts])
        # Of two columns that say the same, every cluster is then told by the same one.
        self._favour = np.ones(len(contrasts))
        self._scores: dict[Aspect, Floats] = {}
        self._best_places: dict[Aspect, int] = {}

    def choose(self, group: int) -> Traits:
        """Takes a cluster's traits by falling strength, and passes over those that repeat one."""
        checkpoint()
        traits = Traits([], [])
        told: list[Aspect] = []
        strengths = self._strengths[:, group] if self._contrasts else np.empty(0)
        for index in np.argsort(-strengths * self._favour, kind="stable")[:_MOST_TRIED].tolist():
            contrast = self._contrasts[index]
            if not strengths[index] or len(told) == _MOST_TRAITS:
                break
            if any(contrast.name == other.column for other in traits.distinguishing):
                continue
            aspect = index, contrast.aspect(group)
            likeness = self._likeness(aspect, told)
            if likeness >= _SAME or (trait := contrast.trait(group)) is None:
                continue
            is_minor = strengths[index] < _AFTERTHOUGHT * strengths.max()
            adds_to_summary = not is_minor and likeness < _ALIKE
            if not told or (adds_to_summary and len(traits.leading) < _IN_SUMMARY):
                traits.leading.append(trait)
            self._best_places[aspect] = min(len(told), self._best_places.get(aspect, len(told)))
            self._favour[index] = 1.01
            traits.distinguishing.append(trait)
            told.append(aspect)
        return traits

    def comparisons(self, most: int, distinct: bool) -> list[Comparison]:
        """Compares all clusters in what the chosen traits are about, the foremost first.

        `distinct` leaves out a figure that repeats or mirrors an earlier one, as "no" does "yes".
        """
        found: dict[Aspect, Comparison] = {}
        for aspect in sorted(self._best_places, key=self._best_places.__getitem__):
            checkpoint()
            if len(found) == most:
                break
            is_new = not distinct or self._likeness(aspect, found) < _SAME
            if is_new and (comparison := self._contrasts[aspect[0]].comparison(aspect[1])):
                found[aspect] = comparison
        return list(found.values())

    def _likeness(self, aspect: Aspect, others: Iterable[Aspect]) -> float:
        """Gives the size of an aspect's closest correlation with any of the others."""
        scores = self._standardised(aspect)
        return max((abs(float(scores @ self._standardised(each))) for each in others), default=0.0)

    def _standardised(self, aspect: Aspect) -> Floats:
        """Gives an aspect's scores such that the product of two is their correlation."""
        if (scores := self._scores.get(aspect)) is None:
            scores = self._contrasts[aspect[0]].scores(aspect[1])
            scores = scores - scores.mean()
            scores /= np.sqrt(scores @ scores) or 1
            if len(self._scores) == _KEPT_SCORES:
                self._scores.clear()
            self._scores[aspect] = scores
        return scores
