"""The oddest rows among the others, beside the spread of all scores and above their reasons."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.arrays import Floats
from nearkin.plots.canvas import plain
from nearkin.plots.groups import GREY, INK, VERMILION
from nearkin.plots.labels import draw_labels
from nearkin.plots.scatter import Scatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NUMBERED = 10
_BINS = 40
_LONG_TAIL = 20  # times the median score, from which on the scores get a log scale
_WIDTH, _PANELS, _FOOT, _LINE = 11.5, 4.4, 0.9, 0.21  # inches


def draw_outliers(
    figure: "Figure",
    scatter: Scatter,
    top: Sequence[Mapping[str, Any]],
    scores: Floats,
    threshold: float,
) -> None:
    """Draws the picture of an outlier model. The last rows of `scatter` are those of `top`."""
    listed = top[:_MOST_NUMBERED]
    below = _FOOT + _LINE * len(listed)
    figure.set_layout_engine(None)
    figure.set_size_inches(_WIDTH, height := below + _PANELS + 0.45)
    bottom, tall = below / height, _PANELS / height
    rows = figure.add_axes((0.09, bottom, 0.55, tall), title=scatter.title)
    _draw_rows(rows, scatter, len(top))
    _draw_scores(figure.add_axes((0.72, bottom, 0.26, tall)), scores, threshold)
    for rank, row in enumerate(listed, start=1):
        name = f"Row {row['row']}" if row["id"] is None else plain(row["id"], 24)
        y, words = (below - _FOOT - _LINE * (rank - 0.6)) / height, f"{name}: {row['reason']}"
        figure.text(0.04, y, str(rank), size=9, ha="right", color=VERMILION, weight="bold")
        figure.text(0.05, y, plain(words, 160), size=9, color=INK)


def _draw_rows(axes: "Axes", scatter: Scatter, marked: int) -> None:
    plane, points = scatter.plane, scatter.points
    usual, oddest = np.split(points, [len(points) - marked])
    axes.set(xlabel=plane.x_label, ylabel=plane.y_label)
    if plane.is_line:
        axes.set_yticks([])
    axes.plot(*usual.T, "o", color=GREY, alpha=0.5, ms=3.5, mew=0)
    axes.plot(*oddest.T, "o", color=VERMILION, ms=5.5, mew=0)
    plane.frame(axes, points)
    axes.autoscale_view()
    if len(numbered := oddest[:_MOST_NUMBERED]):
        ranks = [str(rank + 1) for rank in range(len(numbered))]
        sizes = np.full(marked, 2)
        draw_labels(axes, numbered, ranks, [VERMILION] * len(ranks), oddest, sizes)


def _draw_scores(axes: "Axes", scores: Floats, threshold: float) -> None:
    """Draws a histogram on a log scale, so that a single row shows."""
    low, high = scores.min(), scores.max()
    if low > 0 and high > _LONG_TAIL * np.median(scores):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,g}")
        edges = np.geomspace(low, high, _BINS)
    else:
        edges = np.linspace(low, max(high, 1.01 * low) or 1, _BINS)
    for part, colour in ((scores, VERMILION), (scores[scores <= threshold], GREY)):
        axes.stairs(np.histogram(part, edges)[0], edges, fill=True, color=colour)
    axes.axvline(threshold, color=INK, ls="--", lw=1)
    title = f"{np.count_nonzero(scores > threshold):,} past the threshold"
    axes.set(title=title, xlabel="Score", ylabel="Rows", yscale="log", ylim=(0.5, None))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.minorticks_off()
