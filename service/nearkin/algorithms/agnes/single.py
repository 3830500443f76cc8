"""Single linkage as a minimum spanning tree, by Borůvka's rounds."""

import math

import numpy as np

from nearkin.algorithms.agnes.partners import UNKNOWN, find_partners, no_partners
from nearkin.algorithms.hierarchy import Merges, in_order
from nearkin.arrays import Flags, IntMatrix, Ints
from nearkin.kernels.jit import kernel
from nearkin.kernels.union_find import flatten, join
from nearkin.runtime.tasks import checkpoint
from nearkin.search.index import Index


def single_linkage(index: Index, groups: Ints) -> Merges:
    """Joins groups of distinct rows by their closest rows. A group is named by its first row."""
    count, groups = len(groups), groups.copy()
    partners, ones = no_partners(count), np.ones(count)
    rounds = [Merges(np.empty((0, 2), np.int64), np.empty(0))]
    while groups.any():
        sizes = np.bincount(groups, minlength=count)
        checkpoint(1 - math.log(np.count_nonzero(sizes), count))
        partners.rows[groups[partners.rows] == groups] = UNKNOWN
        to_beat = np.full(count, np.inf)
        np.minimum.at(to_beat, groups, np.where(partners.rows == UNKNOWN, np.inf, partners.costs))
        to_beat[sizes.argmax()] = -1  # the largest group has the dearest search, and can wait
        find_partners(index, groups, ones, to_beat, partners, pair_off=False)

        known = np.flatnonzero(partners.rows != UNKNOWN)
        np.minimum.at(to_beat, groups[known], partners.costs[known])
        best = known[partners.costs[known] == to_beat[groups[known]]]
        starts = np.full(count, count)  # one for each group, or ties could bypass a shorter edge
        np.minimum.at(starts, groups[best], best)
        starts = starts[starts < count]
        ends, fresh = np.column_stack([starts, partners.rows[starts]]), np.empty(len(starts), bool)
        _join_all(groups, ends, fresh)
        flatten(groups)
        rounds.append(Merges(ends[fresh], partners.costs[starts[fresh]]))
    return in_order(rounds)


@kernel
def _join_all(parents: Ints, ends: IntMatrix, fresh: Flags) -> None:
    for edge in range(len(ends)):
        fresh[edge] = join(parents, ends[edge, 0], ends[edge, 1])
