"""HDBSCAN's condensed tree as an icicle plot: a cluster narrows as its rows drop out."""

from typing import TYPE_CHECKING

import numpy as np

from nearkin.algorithms.hdbscan.condensed_tree import ROOT, CondensedTree
from nearkin.arrays import Ints
from nearkin.plots.groups import GREY, Groups, add_legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 255
_STEPS = 48  # of one cluster's outline
_GAP = 0.01  # beside each cluster, as a share of all rows


def draw_condensed_tree(
    figure: "Figure", title: str, measure: str, groups: Groups, tree: CondensedTree, labels: Ints
) -> None:
    """Draws the largest clusters of the tree, in the colour of the label that their rows share."""
    axes = figure.add_subplot(title=title, xlabel="Rows (the width of a branch)", ylabel=measure)
    # A parent is larger than its children, so it is drawn whenever they are.
    drawn = np.sort(np.argsort(-tree.sizes, kind="stable")[:_MOST_DRAWN]).tolist()
    middles, shared, styles = _middles(tree, drawn), _shared_labels(tree, labels), groups.styles()
    apart = tree.row_distances[tree.row_distances > 0]
    every = np.concatenate([apart, tree.births[1:]]) if len(apart) + len(drawn) > 1 else np.ones(1)
    floor, ceiling = every.min() / 1.2, every.max() * 1.2
    for cluster in drawn:
        exits = np.sort(tree.row_distances[tree.row_clusters == cluster])
        splits = tree.births[1:][tree.parents[1:] == cluster]
        top = min(tree.births[cluster], ceiling)
        levels = np.geomspace(max(splits[0] if len(splits) else exits[0], floor), top, _STEPS)
        half = (tree.sizes[cluster] - len(exits) + np.searchsorted(exits, levels, "right")) / 2
        colour = styles[shared[cluster]].colour if shared[cluster] in styles else GREY
        middle = middles[cluster]
        axes.fill_betweenx(levels, middle - half, middle + half, color=colour, lw=0.6)
        if cluster != ROOT:
            axes.plot([middle, middles[tree.parents[cluster]]], [top, top], color=GREY, lw=0.8)
    axes.set(yscale="log", xticks=[])
    axes.yaxis.set_major_formatter("{x:g}")  # the default is mathematical text, which is off
    axes.yaxis.set_minor_formatter("{x:g}" if ceiling < 30 * floor else "")
    if shown := [style for label, style in styles.items() if label in shared[drawn]]:
        add_legend(figure, [style._replace(marker="s") for style in shown], groups.title)


def _middles(tree: CondensedTree, drawn: list[int]) -> dict[int, float]:
    """Places the clusters side by side, each within the room of its parent."""
    below = dict.fromkeys(drawn, 0.0)
    room = {}
    for cluster in reversed(drawn):
        room[cluster] = max(below[cluster], tree.sizes[cluster] + _GAP * tree.sizes[ROOT])
        below[tree.parents[cluster]] += room[cluster] * (cluster != ROOT)
    middles, free = {ROOT: 0.0}, {ROOT: -below[ROOT] / 2}
    for cluster in drawn[1:]:
        middles[cluster] = free[tree.parents[cluster]] + room[cluster] / 2
        free[tree.parents[cluster]] += room[cluster]
        free[cluster] = middles[cluster] - below[cluster] / 2
    return middles


def _shared_labels(tree: CondensedTree, labels: Ints) -> Ints:
    """Finds the label that the rows in and below each cluster share, or else -1."""
    low, high = np.full(len(tree.sizes), len(labels)), np.full(len(tree.sizes), -1)
    np.minimum.at(low, tree.row_clusters, labels)
    np.maximum.at(high, tree.row_clusters, labels)
    for cluster, parent in reversed(list(enumerate(tree.parents.tolist()))):
        low[parent], high[parent] = min(low[parent], low[cluster]), max(high[parent], high[cluster])
    return np.where(low == high, low, -1)
