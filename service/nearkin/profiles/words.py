"""Contrasts a column of free text, by the words that mark each cluster.

A word's keyness is its term in the Kullback-Leibler divergence of the cluster from all rows, so it
must be both common in the cluster and rare elsewhere. That takes no dictionary of the language.
"""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from nearkin.arrays import Flags, Floats, Ints
from nearkin.plots.canvas import plain
from nearkin.profiles.contrast import Evidence, Shares, Trait
from nearkin.profiles.membership import Membership, ratio
from nearkin.runtime.memory import reserve
from nearkin.runtime.threads import map_chunks

LONGEST = 1000  # characters of a text that are read
_MOST_WORDS = 6
_LIFT = 2  # times as common in the cluster as in the rest
_STRENGTH = 1.02  # above any other trait's, since words say the most about a cluster
_BYTES_A_CHARACTER = 40
_GAP = r"[^\pL\pM\pN']+"
_HAN = "[\u3400-\u9fff]"
_UNSPACED = re.compile(f"({_HAN}+)|([\u30a1-\u30fa\u30fc]+)|[\u3041-\u309f]+")
_OVERLAP = re.compile(rf"({_HAN}) \1")  # of two pairs of characters
# Questions and complaints use these far more in one topic than in another, yet they name none.
_ENGLISH = """a about after again all also am an and any are aren't as at be because been before
being but by can can't cannot could couldn't did didn't do does doesn't doing don't for from get
getting got had has hasn't have haven't having he her here him his how i i'd i'll i'm i've if in
into is isn't it it's its just me my no not of on one or our please she should so some than that
that's the their them then there these they this those to too us very was wasn't we were what
what's when where which who why will with won't would you your"""


class Words:
    """Implements `Contrast` for the texts of a sample."""

    def __init__(
        self, name: str, texts: Sequence[str], sample: Membership, evidence: Evidence
    ) -> None:
        self.name, self._sample = name, sample
        reserve(_BYTES_A_CHARACTER * sum(map(len, texts)), "Counting the words")
        rows, codes, self._words = _tokens(texts)
        self._collocations = _collocations(rows, codes, len(self._words))
        pairs = np.sort((codes * len(texts) + rows)[codes >= 0])
        self._codes, self._rows = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(texts))
        shares = Shares.tally(sample, self._rows, self._codes, len(self._words) or 1, evidence)
        self._shares = shares._replace(marks=shares.marks & (shares.here >= _LIFT * shares.rest))
        self._keyness = shares.here * np.log(shares.here / shares.overall[shares.codes])
        self._starts = np.searchsorted(self._codes, np.arange(len(self._words) + 1))
        self.strengths = np.zeros(sample.count)
        self.strengths[shares.groups[self._shares.marks]] = _STRENGTH

    def trait(self, group: int) -> Trait:
        """Tells a cluster's words, and the share of rows that have any of them."""
        codes, sample = self.aspect(group), self._sample
        rows = self._rows_with(codes)
        weights, inside = sample.weights[rows], sample.totals[group]
        found, total = weights[sample.groups[rows] == group].sum(), sample.totals.sum()
        effect = found / inside - ratio(weights.sum() - found, total - inside)
        words = self._phrases(codes)
        phrase = f"{plain(self.name)} mentions {', '.join(plain(word, 40) for word in words)}"
        label = ", ".join(plain(word, 40) for word in words[:3])
        shares = float(found / inside), float(weights.sum() / total)
        return Trait(self.name, "words", *shares, float(effect), label, phrase, "", words=words)

    def aspect(self, group: int) -> tuple[int, ...]:
        """Gives the codes of a cluster's words, with one form of each, as of "fee" and "fees"."""
        chosen: dict[str, int] = {}
        for code in self._shares.codes[self._shares.marking(group, self._keyness)].tolist():
            if not any(_are_forms(self._words[code], other) for other in chosen):
                chosen[self._words[code]] = code
            if len(chosen) == _MOST_WORDS:
                break
        return tuple(chosen.values())

    def scores(self, aspect: tuple[int, ...]) -> Floats:
        """Gives 1 for the rows with any of these words."""
        has: Flags = np.isin(self._sample.probe, self._rows_with(aspect))
        return has.astype(np.float64)

    def comparison(self, aspect: tuple[int, ...]) -> None:
        """Gives None, since each cluster has words of its own."""

    def _phrases(self, codes: Sequence[int]) -> tuple[str, ...]:
        """Spells these words, and joins those that go together, as in "direct debit"."""
        runs = [[code] for code in codes]
        for first, second in permutations(codes, 2):
            if (first, second) in self._collocations:
                left = next((run for run in runs if run[-1] == first), None)
                right = next((run for run in runs if run[0] == second), None)
                if left and right and left is not right:
                    earlier, later = sorted((runs.index(left), runs.index(right)))
                    runs[earlier] = left + right
                    del runs[later]
        spelt = (" ".join(self._words[code] for code in run) for run in runs)
        return tuple(_OVERLAP.sub(r"\1", phrase) for phrase in spelt)

    def _rows_with(self, codes: Sequence[int]) -> Ints:
        runs = [self._rows[self._starts[code] : self._starts[code + 1]] for code in codes]
        return np.unique(np.concatenate(runs))


def _tokens(texts: Sequence[str]) -> tuple[Ints, Ints, list[str]]:
    """Gives each token's row and word, in order, and the words. One that tells nothing is -1."""
    import pyarrow as pa  # slow to import
    import pyarrow.compute as pc

    def split(start: int, stop: int) -> Any:
        some = pa.array([_spaced(text) for text in texts[start:stop]], pa.large_string())
        some = pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(some, "NFKC")), "\u2019", "'")
        return pc.split_pattern_regex(some, _GAP)

    lists = pa.concat_arrays(map_chunks(split, len(texts), 1000))
    tokens = pc.dictionary_encode(pc.utf8_trim(pc.list_flatten(lists), "'"))
    telling = pc.and_not(
        pc.match_substring_regex(tokens.dictionary, rf"\pL.|.\pL|{_HAN}"),
        pc.is_in(tokens.dictionary, pa.array(_ENGLISH.split(), pa.large_string())),
    ).to_numpy(zero_copy_only=False)
    codes, rows = tokens.indices.to_numpy().astype(np.int64), pc.list_parent_indices(lists)
    return rows.to_numpy(), np.where(telling[codes], codes, -1), tokens.dictionary.to_pylist()


def _collocations(rows: Ints, codes: Ints, width: int) -> set[tuple[int, int]]:
    """Finds the pairs of words of which the rarer mostly stands right beside the other."""
    adjacent = (rows[:-1] == rows[1:]) & (codes[:-1] >= 0) & (codes[1:] >= 0)
    pairs, counts = np.unique((codes[:-1] * width + codes[1:])[adjacent], return_counts=True)
    (first, second), uses = np.divmod(pairs, width), np.bincount(codes[codes >= 0])
    firm = (counts > 2) & (2 * counts > np.minimum(uses[first], uses[second]))
    return set(zip(first[firm].tolist(), second[firm].tolist(), strict=True))


def _spaced(text: str) -> str:
    """Parts Chinese and Japanese into pairs of characters and katakana words, as searches do."""

    def apart(match: re.Match[str]) -> str:
        run = match[1] or ""
        pairs = [run[at : at + 2] for at in range(max(len(run) - 1, 1))]
        return f" {match[2] or ' '.join(pairs)} "

    return text if text.isascii() else _UNSPACED.sub(apart, text)


def _are_forms(word: str, other: str) -> bool:
    """Tells whether two words differ in a short ending alone."""
    short, long = sorted((word, other), key=len)
    stem = short[:-1] if len(short) > 4 else short
    return long == f"{short}s" or (
        len(stem) > 3 and long.startswith(stem) and len(long) - len(stem) <= 4
    )
