"""Matches a clustering to an earlier one by the rows that they share, and says what changed."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats, Ints
from nearkin.base.numbering import NOISE, Numbering
from nearkin.messages import counted

_FEW, _SOME, _MOST = 0.1, 0.25, 0.5  # shares of a cluster's rows
# Shares of the model's agreement with the new clusters. Ids that agree less than the first are
# row numbers and the like; below the second, the rows have moved and the clusters have not.
_MEANINGFUL, _STEADY = 0.15, 0.8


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


class Overlaps(NamedTuple):
    """Counts new rows by their new cluster and their old one, as ids and the old model tell it."""

    by_ids: Overlap  # of the returning rows
    returning: Overlap  # the same rows, by the model
    others: Overlap  # by the model
    in_reach: Ints  # each new cluster's rows that are within reach of their old one

    @classmethod
    def merged(cls, *several: "Overlaps") -> "Overlaps":
        """Adds up the counts of several partitions."""
        *overlaps, in_reach = zip(*several, strict=True)
        by_ids, returning, others = (Overlap.merged(*each) for each in overlaps)
        return cls(by_ids, returning, others, np.sum(in_reach, axis=0))


def match_clusters(
    overlaps: Overlaps, old_shares: Floats, sizes: Ints, can_predict: bool
) -> tuple[Numbering, dict[str, Any], list[str]]:
    """Numbers the new clusters, by ids if they can be trusted, and adds `transitions` and notes.

    `old_shares` has each old number's share of its own training rows, and 0 for a gap. Unless the
    old model `can_predict` the new rows, ids alone decide.
    """
    by_ids, returning, others, in_reach = overlaps
    returned = np.bincount(by_ids.new + 1, by_ids.rows, len(sizes) + 1)[1:]
    # A model gives even a far row its nearest cluster, whose number a new group must not get.
    is_far = in_reach < _FEW * sizes
    matched = reported = _as_noise(Overlap.merged(returning, others), is_far)
    basis, notes = "model", []
    if len(by_ids.rows):
        own, model = by_ids.kappa(), returning.kappa()
        if own < _MEANINGFUL * model:
            notes.append(
                f"{counted(int(by_ids.rows.sum()), 'id')} came in `previous` too, but seem to "
                "have named other rows there, so they were not used."
            )
        else:
            basis, reported = "ids", by_ids
        if own >= _STEADY * model:
            matched = Overlap.merged(by_ids, _as_noise(others, is_far & (returned < _FEW * sizes)))
    if not can_predict:
        matched, sizes = by_ids, returned
    numbering, changes = _numbered(matched, old_shares, sizes)
    if changes["vanished"] and not changes["continued"]:
        notes.append("No cluster continues one of `previous`. Are the units still the same?")
    return numbering, {"basis": basis, **changes, **_movements(reported, numbering)}, notes


def _as_noise(overlap: Overlap, is_far: Flags) -> Overlap:
    """Counts the rows of these new clusters as having been in none."""
    old = np.where(np.append(is_far, False)[overlap.new], NOISE, overlap.old)
    return Overlap.of(old, overlap.new, overlap.rows)


def _numbered(
    overlap: Overlap, old_shares: Floats, new_sizes: Ints
) -> tuple[Numbering, dict[str, Any]]:
    """Gives each new cluster the number of the old one that it continues, or an unused one."""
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
    return Numbering(numbers, len(old_shares) + len(fresh)), changes


def _movements(overlap: Overlap, numbering: Numbering) -> dict[str, Any]:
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
