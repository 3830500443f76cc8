"""Rows as points: by group or by amount, and with the paths that the centres took."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.arrays import Cube, Floats, Ints, Matrix
from nearkin.plots.groups import BLUE, INK, Groups, Style, add_legend
from nearkin.plots.plane import Plane

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_STEPS = 60  # of a centre's path that are marked
_NUMBER: Any = {"size": 8, "ha": "center", "va": "center_baseline", "in_layout": False}


@dataclass(frozen=True)
class Scatter:
    """Draws a sample of rows as points in a plane."""

    title: str
    plane: Plane
    rows: Matrix

    def of_groups(self, figure: "Figure", groups: Groups, labels: Ints, centres: Matrix) -> None:
        """Draws the rows by cluster or class, with the centres if there are any."""
        axes = self._axes(figure)
        styles = self._draw_groups(axes, groups, labels, 0.8)
        keys = [self._draw_centres(axes, groups, centres, "centre")] if len(centres) else []
        add_legend(figure, styles, groups.title, *keys)

    def of_history(self, figure: "Figure", groups: Groups, labels: Ints, history: Cube) -> None:
        """Draws the rows by cluster, under the path of each centre from its start to its end."""
        axes = self._axes(figure)
        styles, shown = self._draw_groups(axes, groups, labels, 0.35), list(groups.styles())
        steps = np.unique(np.geomspace(1, len(history), _MOST_STEPS).round().astype(int)) - 1
        history = history if len(history) <= _MOST_STEPS else history[steps]
        paths = np.stack([self._project(step[shown]) for step in history])
        (step, *_) = axes.plot(*paths.transpose(2, 0, 1), ".-", color=INK, lw=1, ms=5, label="step")
        (start,) = axes.plot(*paths[0].T, "s", color=INK, mfc="white", ms=6, label="start")
        end = self._draw_centres(axes, groups, history[-1], "end")
        add_legend(figure, styles, groups.title, start, step, end)

    def of_amounts(self, figure: "Figure", name: str, amounts: Floats) -> None:
        """Draws the rows coloured by a numeric target."""
        if self.plane.y_label:
            axes, points = self._axes(figure), self._jittered()
        else:  # the free axis can show the amounts themselves
            axes = figure.add_subplot(title=self.title, xlabel=self.plane.x_label, ylabel=name)
            points = np.column_stack([self.plane.project(self.rows), amounts])
        x, y = points.T
        dots = axes.scatter(x, y, c=amounts, s=self._size**2, cmap="viridis", linewidths=0)
        figure.colorbar(dots, label=name)

    def of_rows(self, figure: "Figure") -> None:
        """Draws the rows in one colour."""
        style = Style("training row", BLUE, "o")
        self._axes(figure).plot(*self._jittered().T, alpha=0.8, ms=self._size, mew=0, **style.marks)
        add_legend(figure, [style], "")

    @property
    def _size(self) -> float:
        return float(np.clip(75 / len(self.rows) ** 0.4, 3, 7))

    def _axes(self, figure: "Figure") -> "Axes":
        axes = figure.add_subplot(title=self.title, xlabel=self.plane.x_label)
        axes.set_ylabel(self.plane.y_label or "Rows, spread out at random")
        if not self.plane.y_label:
            axes.set_yticks([])
        return axes

    def _project(self, rows: Matrix) -> Matrix:
        points = self.plane.project(rows)
        return points if self.plane.y_label else np.column_stack([points, np.zeros(len(rows))])

    def _jittered(self) -> Matrix:
        points = self._project(self.rows)
        if not self.plane.y_label:
            points[:, 1] = np.random.default_rng(0).uniform(-1, 1, len(points))
        return points

    def _draw_groups(self, axes: "Axes", groups: Groups, labels: Ints, alpha: float) -> list[Style]:
        points, subsets = self._jittered(), groups.split(labels)
        for style, members in reversed(subsets):  # noise lies underneath
            edge = 0.8 if style.marker == "x" else 0
            axes.plot(*points[members].T, alpha=alpha, ms=self._size, mew=edge, **style.marks)
        return [style for style, _ in subsets]

    def _draw_centres(self, axes: "Axes", groups: Groups, centres: Matrix, label: str) -> Any:
        """Draws the numbered centres, as rings only if they are too few to hide the clusters."""
        shown = list(groups.styles())
        points, few = self._project(centres[shown]), len(shown) <= 12
        mark: dict[str, Any] = {"marker": "o", "ms": 14} if few else {"marker": "+", "ms": 5}
        (marks,) = axes.plot(*points.T, ls="", color=INK, mfc="#FFFFFFD0", label=label, **mark)
        for group, point in zip(shown, points, strict=True):
            offset = (0, 0) if few else (8, 7)
            axes.annotate(str(group), tuple(point), offset, textcoords="offset points", **_NUMBER)
        return marks
