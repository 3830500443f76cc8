"""Contrasts a column of categories, or whether a column is blank, by the shares of its values."""

from collections.abc import Sequence

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.plots.canvas import plain
from nearkin.preprocessing.encoders import BLANK
from nearkin.profiles.contrast import Comparison, Kind, Shares, Trait
from nearkin.profiles.formatting import joined, percentage

_MOST_VALUES = 3  # that one trait names
_RUNNER_UP = 0.4  # of the first value's effect, from which another is named too


class Categories:
    """Implements `Contrast`. A cluster is told by the values that it has more of than the rest."""

    def __init__(self, name: str, values: Sequence[str], shares: Shares, probe: Ints) -> None:
        """Takes the shares of `values`, and the probe rows' codes."""
        self.name, self._values, self._shares, self._probe = name, values, shares, probe
        self._effects = np.where(shares.marks, shares.here - shares.rest, 0.0)
        self.strengths = np.zeros(shares.members.count)
        np.maximum.at(self.strengths, shares.groups, self._effects)

    def trait(self, group: int) -> Trait | None:
        """Tells the share of the value that marks a cluster best, and of any that come close."""
        shares, pairs = self._shares, self._shares.marking(group, self._effects)[:_MOST_VALUES]
        pairs = pairs[self._effects[pairs] >= _RUNNER_UP * self._effects[pairs[0]]]
        here, overall = shares.here[pairs].tolist(), shares.overall[shares.codes[pairs]].tolist()
        if percentage(here[0]) == percentage(overall[0]):
            return None
        values = [self._values[code] for code in shares.codes[pairs].tolist()]
        named = [f"{percentage(s)} {_shown(v)}" for s, v in zip(here, values, strict=True)]
        phrase = f"{plain(self.name)}: {joined(named)}"
        baseline = joined([percentage(share) for share in overall])
        kind: Kind = "blank" if values[0] == BLANK else "share"
        figures = here[0], overall[0], float(self._effects[pairs[0]])
        often = "" if sum(here) > 0.5 else "more often "
        label = f"{plain(self.name)}: {often}{' or '.join(map(_shown, values))}"
        return Trait(self.name, kind, *figures, label, phrase, baseline, values[0] or None)

    def aspect(self, group: int) -> int:
        """Gives the code of the value that marks a cluster best."""
        return int(self._shares.codes[self._shares.marking(group, self._effects)[0]])

    def scores(self, aspect: int) -> Floats:
        """Gives 1 for the rows with this value."""
        scores: Floats = (self._probe == aspect).astype(np.float64)
        return scores

    def comparison(self, aspect: int) -> Comparison:
        """Gives the shares of this value."""
        here, effects = self._shares.of_value(aspect)
        here[self._shares.members.totals == 0] = np.nan
        values = [*here.tolist(), float(self._shares.overall[aspect])]
        heading = f"{self.name}: {self._values[aspect] or 'blank'}"
        return Comparison(heading, values, list(map(percentage, values)), effects)


def _shown(value: str) -> str:
    """Quotes a value that would run into the percentage before it."""
    if value == BLANK:
        return "blank"
    return plain(value, 40) if value[0].isalpha() else f"“{plain(value, 40)}”"
