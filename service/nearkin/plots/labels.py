"""Numbers beside points, placed so that none covers another and few rows are hidden."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.plots.groups import INK, MOST_LISTED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEW = 15  # labels that can be large without hiding the picture
_DIGIT = 0.64  # the width of a digit, as a share of the font's size
_TURNS = np.exp(2j * np.pi * (np.arange(12) + 1) / 12)
_STEPS = np.append(0, np.outer(np.arange(1.1, 5, 0.6), _TURNS))  # in heights of a label
_HIDING = 12  # what it costs to hide a whole cluster, in such steps
_DEAREST = 3.2  # cost at which a label is left out, unless its cluster is in the legend


def draw_labels(
    axes: "Axes",
    points: Matrix,
    texts: Sequence[str],
    colours: Sequence[str],
    rows: Matrix,
    sizes: Ints,
) -> None:
    """Writes each text on its point, or nearby with a line to it. Earlier texts choose first.

    `rows` should stay in sight, the more so the smaller the `sizes` of their clusters. The axes
    must have their final size and limits.
    """
    font, pad = (9, 0.3) if len(texts) <= _FEW else (7, 0.15)
    boxes = np.array([[_DIGIT * len(text), 1] for text in texts]) + 2 * pad + 0.2
    boxes *= font * axes.figure.dpi / 72
    anchors, to_pixels = axes.transData.transform(points), axes.transData.transform
    spots = _spread_out(anchors, boxes, axes.bbox.get_points(), to_pixels(rows), 1 / sizes)
    places = axes.transData.inverted().transform(spots)
    for at in np.flatnonzero(~np.isnan(spots[:, 0])).tolist():
        if (spots[at] != anchors[at]).any():
            line: Any = {"lw": 0.6, "ms": 4, "markevery": [0], "scalex": False, "scaley": False}
            axes.plot(*np.transpose([points[at], places[at]]), ".-", color=INK, **line)
        box: Any = {"boxstyle": f"round,pad={pad}", "fc": "#FFFFFFE0", "ec": colours[at], "lw": 1}
        x, y = places[at]
        axes.text(x, y, texts[at], size=font, ha="center", va="center_baseline", bbox=box)


def _spread_out(
    anchors: Matrix, boxes: Matrix, frame: Matrix, rows: Matrix, weights: Floats
) -> Matrix:
    """Gives each box the cheapest free middle inside the frame's corners, or else NaN."""
    spots, offsets = np.full(anchors.shape, np.nan), np.column_stack([_STEPS.real, _STEPS.imag])
    for at in np.flatnonzero(((frame[0] <= anchors) & (anchors <= frame[1])).all(axis=1)):
        tries, half = anchors[at] + offsets * boxes[at, 1], boxes[at] / 2
        near = (np.abs(rows - anchors[at]) < 6 * boxes[at]).all(axis=1)
        costs = np.abs(_STEPS) + _HIDING * (_within(tries, rows[near], half) @ weights[near])
        costs[_within(tries, spots[:at], half + boxes[:at] / 2).any(axis=1)] = np.inf
        costs[((tries < frame[0] + half) | (tries > frame[1] - half)).any(axis=1)] = np.inf
        if costs.min() < (np.inf if at < MOST_LISTED else _DEAREST):
            spots[at] = tries[costs.argmin()]
    return spots


def _within(middles: Matrix, points: Matrix, reach: Any) -> Any:
    """Flags, for each middle, the points that are within `reach` of it along both axes."""
    across, up = (np.abs(middles[:, [n]] - points[:, n]) < reach[..., n] for n in (0, 1))
    return across & up
