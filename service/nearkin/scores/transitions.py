"""Matches a clustering to an earlier one by the rows that they share, and says what changed."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats, Ints
from nearkin.base.numbering import NOISE, Numbering

_SOME, _MOST = 0.25, 0.5  # shares of a cluster's rows


class Overlap(NamedTuple):
    """Counts the rows of each pair of an old and a new cluster. Either may be noise."""

    old: Ints
    new: Ints
    rows: Ints

    @classmethod
    def of(cls, old: Ints, new: Ints, rows: Ints | None = None) -> "Overlap":
        """Adds up `rows`, or 1 for each entry, by pair. The pairs come sorted."""
        width = int(new.max(initial=NOISE)) + 2
        pairs, pair_of = np.unique((old + 1) * width + new + 1, return_inverse=True)
        counts = np.bincount(pair_of, rows, len(pairs)).astype(np.int64)
        return cls(pairs // width - 1, pairs % width - 1, counts)

    @classmethod
    def merged(cls, *several: "Overlap") -> "Overlap":
        """Adds up the counts of several sets of rows."""
        return cls.of(*map(np.concatenate, zip(*several, strict=True)))

    def only(self, chosen: Flags) -> "Overlap":
        """Keeps these pairs."""
        return Overlap._make(values[chosen] for values in self)

    def kappa(self) -> float:
        """Computes Cohen's kappa for the best pairing of the clusters: 0 by chance, 1 at best."""
        paired, total = self.best_pairs(), int(self.rows.sum())
        old, new = np.bincount(self.old + 1, self.rows), np.bincount(self.new + 1, self.rows)
        chance = float(old[paired.old + 1] @ new[paired.new + 1]) / total
        return (int(paired.rows.sum()) - chance) / (total - chance) if chance < total else 0.0

    def best_pairs(self) -> "Overlap":
        """Keeps the pairs that hold the most rows in all, with no cluster in two of them."""
        from scipy.sparse import coo_array  # it is slow to import
        from scipy.sparse.csgraph import min_weight_full_bipartite_matching

        if not len(self.rows):
            return self
        olds, news = int(self.old.max()) + 2, int(self.new.max()) + 2
        alone = np.arange(news)  # each new cluster may take a partner of its own, with no rows
        ends = np.append(self.new + 1, alone), np.append(self.old + 1, olds + alone)
        graph = coo_array((np.append(self.rows + 1.0, np.ones(news)), ends))
        _, partners = min_weight_full_bipartite_matching(graph.tocsr(), maximize=True)
        return self.only(partners[self.new + 1] == self.old + 1)


class Succession(NamedTuple):
    """Holds the numbers of the new clusters, and the fields of `transitions` that name clusters."""

    numbering: Numbering
    changes: dict[str, Any]


def succession(overlap: Overlap, old_shares: Floats, new_sizes: Ints) -> Succession:
    """Gives each new cluster the number of the old one that it continues, or an unused one.

    `old_shares` has each old number's share of its own training rows, and 0 for a gap.
    """
    # A cluster that has all but gone must not pass its number on through the few rows left.
    present = np.bincount(overlap.old + 1, overlap.rows, len(old_shares) + 1)[1:]
    old_sizes = np.maximum(present, old_shares * overlap.rows.sum())
    pairs = overlap.only((overlap.old != NOISE) & (overlap.new != NOISE))
    of_old, of_new = pairs.rows / old_sizes[pairs.old], pairs.rows / new_sizes[pairs.new]
    mutual = _is_largest(pairs.old, pairs.rows) & _is_largest(pairs.new, pairs.rows)
    alike = (np.minimum(of_old, of_new) >= _SOME) | mutual & (np.maximum(of_old, of_new) >= _MOST)
    continued = pairs.only(alike).best_pairs()

    numbers = np.full(len(new_sizes), NOISE)
    numbers[continued.new] = continued.old
    fresh = np.flatnonzero(numbers == NOISE)
    appeared = len(old_shares) + np.arange(len(fresh))
    numbers[fresh[np.argsort(-new_sizes[fresh], kind="stable")]] = appeared

    same = numbers[pairs.new] == pairs.old
    parts, sources = pairs.only(same | (of_new > _MOST)), pairs.only(same | (of_old > _MOST))
    changes = {
        "continued": continued.old.tolist(),
        "appeared": appeared.tolist(),
        "vanished": np.setdiff1d(np.flatnonzero(old_shares), continued.old).tolist(),
        "split": [{"from": a, "into": b} for a, b in _several(parts.old, numbers[parts.new])],
        "merged": [{"from": b, "into": a} for a, b in _several(numbers[sources.new], sources.old)],
    }
    return Succession(Numbering(numbers, len(old_shares) + len(fresh)), changes)


def movements(overlap: Overlap, numbering: Numbering) -> dict[str, Any]:
    """Gives the fields of `transitions` that count rows."""
    old, new, rows = Overlap.of(overlap.old, numbering.apply(overlap.new), overlap.rows)
    kept, table = int(rows[old == new].sum()), np.column_stack([old, new, rows]).tolist()
    flows = [dict(zip(("from", "to", "rows"), flow, strict=True)) for flow in table]
    return {"n_kept": kept, "n_moved": int(rows.sum()) - kept, "flows": flows}


def _is_largest(groups: Ints, rows: Ints) -> Flags:
    """Marks the entries that have the most rows of their group."""
    most = np.zeros(int(groups.max(initial=0)) + 1, np.int64)
    np.maximum.at(most, groups, rows)
    largest: Flags = rows == most[groups]
    return largest


def _several(groups: Ints, members: Ints) -> list[tuple[int, list[int]]]:
    """Lists each group that has more than one member, with its members."""
    found = defaultdict(list)
    for group, member in sorted(zip(groups.tolist(), members.tolist(), strict=True)):
        found[group].append(member)
    return [(group, own) for group, own in found.items() if len(own) > 1]
