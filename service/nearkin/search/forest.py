"""The trees of disjoint subsets of rows, side by side in the arrays of one tree.

The nodes above their roots stay empty, and a search does not climb to an empty node. So one call
of a kernel searches each query in its own tree, however many trees there are.
"""

import numpy as np

from nearkin.arrays import Ints, aligned
from nearkin.kernels.lanes import LANES
from nearkin.search.tree import Tree


class Forest:
    """Keeps room for a tree of each subset. A search may run while another tree is put in."""

    def __init__(self, sizes: Ints, like: Tree) -> None:
        """Takes each subset's count of rows, or 0 if it will have no tree."""
        leaves = (sizes > 0) << np.frexp((sizes - 1) // LANES)[1].astype(np.int64)
        largest_first = np.argsort(-leaves)  # so that each starts at a multiple of its own width
        self._first_leaves = np.empty_like(leaves)
        self._first_leaves[largest_first] = np.cumsum(leaves[largest_first]) - leaves[largest_first]
        total = int(leaves.sum())
        inner = 1 << (total - 1).bit_length()
        self.roots = np.zeros(len(sizes), np.int64)  # 0 until the subset has its tree
        self.tree = Tree(  # the room of a tree that never comes is never touched
            order=np.empty(total * LANES, np.int64),
            tiles=aligned(total, *like.tiles.shape[1:]),
            live=np.zeros(total, np.int64),
            low=np.full((2 * inner, like.low.shape[1]), np.inf, np.float32),
            high=np.empty((2 * inner, like.low.shape[1]), np.float32),
            split_columns=np.zeros(inner, np.int32),
            split_values=np.zeros(inner),
        )

    def add(self, subset: int, tree: Tree) -> None:
        """Copies a subset's tree into its place."""
        whole, first, leaves = self.tree, int(self._first_leaves[subset]), len(tree.split_columns)
        whole.order[first * LANES :][: len(tree.order)] = tree.order
        whole.tiles[first:][: len(tree.tiles)] = tree.tiles
        whole.live[first:][: len(tree.live)] = tree.live
        root = (len(whole.split_columns) + first) // leaves
        for width in (1 << level for level in range(leaves.bit_length())):
            own, placed = slice(width, 2 * width), slice(root * width, (root + 1) * width)
            whole.low[placed], whole.high[placed] = tree.low[own], tree.high[own]
            if width < leaves:
                whole.split_columns[placed] = tree.split_columns[own]
                whole.split_values[placed] = tree.split_values[own]
        self.roots[subset] = root
