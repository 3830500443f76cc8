"""Lays rows out so that neighbours stay together, as UMAP does (McInnes, Healy and Melville 2018).

Edges of the exact neighbour graph pull their rows together, and rows drawn at random push each
other apart. Similarity in the plane is 1 / (1 + d²), which needs no powers.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.graph import neighbour_graph
from nearkin.kernels.jit import inline, kernel
from nearkin.plots.plane import Plane
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.search.copies import distinct_rows
from nearkin.search.index import Index, index_memory
from nearkin.search.metrics import Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEIGHBOURS = 15
_EPOCHS = 200
_PUSHES = 5  # for each pull
_LONGEST_STEP = 4.0
_CAPTION = "Neighbour layout: similar rows lie together. Long distances and areas mean little."


def of_neighbours(
    sample: Matrix, convert: Callable[[Matrix], Matrix], metric: Metric, start: Matrix
) -> Plane:
    """Makes the plane of the sample's layout, from `start`. Any row lies at its nearest there."""
    rows = convert(sample)
    size = 2 * rows.nbytes + index_memory(*rows.shape) + 160 * _NEIGHBOURS * len(rows)
    reserve(size, "Drawing the picture")
    distinct = distinct_rows(rows).first  # copies would be each other's only neighbours
    index = Index(rows[distinct], metric)
    layout = lay_out(index, start[distinct])

    def project(rows: Matrix) -> Matrix:
        return layout[index.nearest(convert(rows), 1).indices[:, 0]]

    return Plane(_CAPTION, "", project, _frame, aspect=0.9, has_centres=False)


def lay_out(index: Index, start: Matrix) -> Matrix:
    """Moves the index's distinct rows from `start` to their places. The result is repeatable."""
    random = np.random.default_rng(0)
    layout = 10 * start / (np.abs(start).max() or 1) + random.normal(0, 0.01, start.shape)
    if not (count := min(_NEIGHBOURS, len(layout) - 1)):
        return layout
    edges = neighbour_graph(index.nearest_others(count), min(count - 1, 2)).tocoo()
    heads, tails = edges.row.astype(np.int64), edges.col.astype(np.int64)
    strongest = np.zeros(len(layout))
    np.maximum.at(strongest, heads, edges.data)
    rates = edges.data / strongest[heads]  # so that even an outlier stays by its nearest row
    for epoch in range(_EPOCHS):
        checkpoint()
        _run_epoch(layout, heads, tails, rates, epoch, int(random.integers(2**32)))
    # Small islands drift far out, and would leave most of the picture empty.
    low, high = np.quantile(layout, [0.01, 0.99], axis=0)
    inner, margin = layout.clip(low, high), (high - low) / 25
    drawn_in: Matrix = inner + margin * np.arcsinh((layout - inner) / margin)
    return drawn_in


def _frame(axes: "Axes", points: Matrix) -> None:
    axes.set(xticks=[], yticks=[])
    axes.margins(0.03)
    axes.spines[:].set_visible(False)


@kernel
def _run_epoch(
    layout: Matrix, heads: Ints, tails: Ints, rates: Floats, epoch: int, state: int
) -> None:
    """Takes a gradient step for each edge that is due: one of rate 0.25 is, every fourth epoch."""
    pace = 1 - epoch / _EPOCHS
    for edge in range(len(heads)):
        if int((epoch + 1) * rates[edge]) == int(epoch * rates[edge]):
            continue
        head, tail = layout[heads[edge]], layout[tails[edge]]
        dx, dy = head[0] - tail[0], head[1] - tail[1]
        pull = 2 * pace / (1 + dx * dx + dy * dy)
        x, y = head[0] - pull * dx, head[1] - pull * dy
        tail[0] += pull * dx
        tail[1] += pull * dy
        head[0], head[1] = x, y
        for _ in range(_PUSHES):
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF  # a linear congruential generator
            other = layout[state * len(layout) >> 32]
            dx, dy = x - other[0], y - other[1]
            squared = dx * dx + dy * dy
            push = 2 / ((0.001 + squared) * (1 + squared))
            head[0] += pace * _clipped(push * dx)
            head[1] += pace * _clipped(push * dy)


@inline
def _clipped(step: float) -> float:
    return max(-_LONGEST_STEP, min(step, _LONGEST_STEP))
