"""Rows as points: by group or by amount, and with the paths that the centres took."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearkin.arrays import Cube, Floats, Ints, Matrix
from nearkin.base.clustering import NOISE
from nearkin.lazy import lazy
from nearkin.plots.groups import (
    BLUE,
    INK,
    MOST_GROUPS,
    MOST_LISTED,
    Groups,
    Style,
    add_legend,
    set_margins,
)
from nearkin.plots.labels import draw_labels
from nearkin.plots.plane import Plane
from nearkin.plots.scales import colour_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_STEPS = 60  # of a centre's path that are marked
_MUCH_NOISE = 300  # rows, which are then drawn fainter
_MOST_NUMBERED = 200
_LEAST_NUMBERED = 1 / 40  # of the largest cluster's size; the numbers of specks would bury the rest
_MARKER_SIZES = {"^": 1.2, "v": 1.2, "<": 1.2, ">": 1.2, "P": 1.2, "s": 0.9, "D": 0.85}  # equal ink
_FOOT = 0.8  # inches, for a label of two lines or a scale bar


@dataclass(frozen=True)
class Scatter:
    """Draws a sample of rows as points in a plane."""

    title: str
    plane: Plane
    rows: Matrix

    def of_groups(self, figure: "Figure", groups: Groups, labels: Ints, centres: Matrix) -> None:
        """Draws the rows by cluster or class, and numbers the centres if there are any."""
        axes = self._axes(figure)
        self._draw_groups(axes, groups, labels, 0.8)
        if not len(centres):
            add_legend(figure, _legend(groups, MOST_GROUPS), groups.title, foot=_FOOT)
            self.plane.frame(axes, self.points)
            return
        key = axes.plot([], [], "s", color=INK, mfc="white", ms=9, label="centre")
        keys = key if self.plane.has_centres else []
        add_legend(figure, _legend(groups, MOST_LISTED), groups.title, *keys, foot=_FOOT)
        self._finish_with_numbers(axes, groups, labels, centres)

    def of_history(self, figure: "Figure", groups: Groups, labels: Ints, history: Cube) -> None:
        """Draws the rows by cluster, under the path of each centre from its start to its end."""
        axes, shown = self._axes(figure), groups.largest()
        self._draw_groups(axes, groups, labels, 0.35)
        steps = np.unique(np.geomspace(1, len(history), _MOST_STEPS).round().astype(int)) - 1
        history = history if len(history) <= _MOST_STEPS else history[steps]
        paths = np.stack([self._project(step[shown]) for step in history])
        (step, *_) = axes.plot(*paths.transpose(2, 0, 1), ".-", color=INK, lw=1, ms=5, label="step")
        (start,) = axes.plot(*paths[0].T, "s", color=INK, mfc="white", ms=6, label="start")
        (end,) = axes.plot(*paths[-1].T, "o", color=INK, ms=6, label="end")
        keys = start, step, end
        add_legend(figure, _legend(groups, MOST_LISTED - 2), groups.title, *keys, foot=_FOOT)
        self._finish_with_numbers(axes, groups, labels, history[-1], paths.reshape(-1, 2))

    def of_amounts(self, figure: "Figure", name: str, amounts: Floats) -> None:
        """Draws the rows coloured by a numeric target."""
        if self.plane.is_line:  # the free axis can show the amounts themselves
            axes = figure.add_subplot(title=self.title, xlabel=self.plane.x_label, ylabel=name)
            points = np.column_stack([self.points[:, 0], amounts])
        else:
            axes, points = self._axes(figure), self.points
        set_margins(figure, 1.3, _FOOT)
        x, y = points.T
        dots = axes.scatter(x, y, c=amounts, s=self._size**2, cmap="viridis", linewidths=0)
        bar = figure.colorbar(dots, axes.inset_axes((1.03, 0, 0.03, 1)), label=name)
        colour_scale(bar, amounts)
        self.plane.frame(axes, points)

    def of_rows(self, figure: "Figure") -> None:
        """Draws the rows in one colour."""
        axes, style = self._axes(figure), Style("training row", BLUE, "o")
        axes.plot(*self.points.T, alpha=0.8, ms=self._size, mew=0, **style.marks)
        add_legend(figure, [style], "", foot=_FOOT)
        self.plane.frame(axes, self.points)

    @lazy
    def points(self) -> Matrix:
        """Gives where each row is drawn. Rows on a line are spread out across it."""
        points = self._project(self.rows)
        if self.plane.is_line:
            points[:, 1] = np.random.default_rng(0).uniform(-1, 1, len(points))
        return points

    @property
    def _size(self) -> float:
        return float(np.clip(75 / len(self.rows) ** 0.4, 3, 7))

    def _axes(self, figure: "Figure") -> "Axes":
        figure.set_figheight(np.clip(6.55 * self.plane.aspect + 0.45 + _FOOT, 4.6, 7.8))
        axes = figure.add_subplot(title=self.title, xlabel=self.plane.x_label)
        axes.set_ylabel("Rows, spread out at random" if self.plane.is_line else self.plane.y_label)
        if self.plane.is_line:
            axes.set_yticks([])
        return axes

    def _project(self, rows: Matrix) -> Matrix:
        points = self.plane.project(rows)
        return np.column_stack([points, np.zeros(len(rows))]) if self.plane.is_line else points

    def _draw_groups(self, axes: "Axes", groups: Groups, labels: Ints, alpha: float) -> None:
        """Draws the noise, and on it the groups by falling size, so that none is buried."""
        size, noise = self._size, self.points[labels == NOISE]
        faint = 0.6 if len(noise) > _MUCH_NOISE else 1.25
        axes.plot(*noise.T, alpha=alpha * faint, ms=size * 0.9, mew=0.7, **groups.noise_style.marks)
        alike: dict[Style, list[int]] = {}
        for group in sorted(set(labels.tolist()) - {NOISE}, key=lambda g: -groups.sizes[g]):
            alike.setdefault(groups.style(group)._replace(label=""), []).append(group)
        for style, members in alike.items():
            points = self.points[np.isin(labels, members)]
            axes.plot(
                *points.T,
                alpha=alpha,
                ms=size * _MARKER_SIZES.get(style.marker, 1),
                mew=0,
                **style.marks,
            )

    def _finish_with_numbers(
        self, axes: "Axes", groups: Groups, labels: Ints, centres: Matrix, *marks: Matrix
    ) -> None:
        """Frames the picture, and numbers the clusters' centres without hiding any `marks`."""
        ranked, least = groups.largest(_MOST_NUMBERED), groups.sizes.max() * _LEAST_NUMBERED
        shown = [g for at, g in enumerate(ranked) if at < MOST_LISTED or groups.sizes[g] >= least]
        if self.plane.has_centres:
            points = self._project(centres[shown])
            axes.update_datalim(points)
        else:
            shown = [group for group in shown if group in labels]
            points = np.array([_densest(self.points[labels == group]) for group in shown])
        self.plane.frame(axes, self.points)
        axes.autoscale_view()
        clustered = labels[labels != NOISE]
        rows = np.concatenate([self.points[labels != NOISE], *marks])
        sizes = np.ones(len(rows), np.int64)
        sizes[: len(clustered)] = np.bincount(clustered)[clustered]
        if shown:
            colours = [groups.style(group).colour for group in shown]
            draw_labels(axes, points, list(map(str, shown)), colours, rows, sizes)


def _legend(groups: Groups, most: int) -> list[Style]:
    styles = list(groups.styles(most).values())
    if more := groups.count - len(styles):
        styles.append(Style(f"{more:,} more", INK, ""))
    return [*styles, groups.noise_style] if groups.noise else styles


def _densest(points: Matrix) -> Floats:
    """Finds a point where these lie thickest, since their mean may fall between two islands."""
    some = points[:: 1 + len(points) // 200]
    distances = np.linalg.norm(some[:, None] - some, axis=2)
    densest: Floats = some[np.quantile(distances, 0.4, axis=1).argmin()]
    return densest
