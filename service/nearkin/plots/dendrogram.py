"""The top of a tree of clusters, and where it was cut."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nearkin.algorithms.hierarchy import TruncatedDendrogram
from nearkin.plots.canvas import plain
from nearkin.plots.groups import GREY, INK, Groups, add_legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MIXED = -1


def draw_dendrogram(
    figure: "Figure",
    title: str,
    measure: str,
    groups: Groups,
    tree: TruncatedDendrogram,
    names: Sequence[object],
) -> None:
    """Draws a truncated dendrogram and its cut. `names` are those of each leaf's first row."""
    axes = figure.add_subplot(title=title, xlabel="Rows (a group shows its size)", ylabel=measure)
    order, styles = _leaf_order(tree), groups.styles()
    xs, ys = np.argsort(order).astype(float).tolist(), [0.0] * len(order)
    labels = tree.labels.tolist()
    strokes: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for left, right, height, _ in tree.linkage.tolist():
        a, b = int(left), int(right)
        labels.append(labels[a] if labels[a] == labels[b] else _MIXED)
        colour = styles[labels[-1]].colour if labels[-1] in styles else GREY
        strokes[colour] += [(xs[a], ys[a]), (xs[a], height), (xs[b], height), (xs[b], ys[b])]
        strokes[colour].append((np.nan, np.nan))
        xs.append((xs[a] + xs[b]) / 2)
        ys.append(height)
    for colour, stroke in strokes.items():
        axes.plot(*np.transpose(stroke), color=colour, lw=1.3)

    subsets = [pair for pair in groups.split(tree.labels[order]) if pair[1].any()]
    for style, leaves in subsets:
        positions = np.flatnonzero(leaves)
        axes.plot(positions, 0 * positions, ms=5, clip_on=False, zorder=3, **style.marks)
    sizes = tree.sizes.tolist()
    ticks = [plain(names[leaf], 18) if sizes[leaf] == 1 else f"({sizes[leaf]:,})" for leaf in order]
    axes.set_xticks(range(len(order)), ticks, rotation=90, size=7)
    axes.set(xlim=(-1, len(order)), ylim=(0, max(ys) * 1.04 or 1))
    keys, merged = [], len(order) - groups.count
    if merged >= 0 and groups.count > 1:
        cut = np.mean(ys[len(order) + merged - 1 :][:2])
        keys = [axes.axhline(float(cut), color=INK, ls="--", lw=1, label="cut")]
    if subsets or keys:
        foot = 0.5 + 0.075 * max(map(len, ticks))
        add_legend(figure, [style for style, _ in subsets], groups.title, *keys, foot=foot)


def _leaf_order(tree: TruncatedDendrogram) -> list[int]:
    """Orders the leaves from left to right so that no branches cross."""
    below = [[leaf] for leaf in range(len(tree.sizes))]
    for left, right in tree.linkage[:, :2].astype(int).tolist():
        below.append(below[left] + below[right])
    return below[-1]
