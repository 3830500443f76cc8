"""How clusters and classes are told apart: by colour and by shape, and in the legend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin.arrays import Flags, Ints
from nearkin.base.clustering import NOISE
from nearkin.plots.canvas import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours for colour-blind readers, without their pale yellow, then darker ones.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
_DARK = ("#661133", "#999933", "#332288", "#AA33BB", "#115522")
_COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", VERMILION, *_DARK)
_MARKERS = "o^sDvP<>"  # with 11 colours, 88 groups differ in one or the other
GREY, INK = "#8C8C8C", "#222222"
MOST_GROUPS = 50
MOST_LISTED = 24  # in the legend of a picture that numbers the clusters itself
_LEGEND_ROWS = 27
_COMPACT: Any = {"labelspacing": 0.4, "columnspacing": 0.8, "handletextpad": 0.4}


class Style(NamedTuple):
    """Says how one group is drawn, and what the legend calls it."""

    label: str
    colour: str
    marker: str

    @property
    def marks(self) -> dict[str, Any]:
        """Gives the arguments with which Matplotlib draws points in this style."""
        return {"ls": "", "marker": self.marker, "color": self.colour}


@dataclass(frozen=True)
class Groups:
    """Styles the clusters or classes of a picture.

    A group's label decides its style, so a cluster looks the same in every picture and after a
    refit that keeps its number. A label without rows is never shown.
    """

    title: str  # of the legend
    names: Sequence[object]
    sizes: Ints
    noise: int = 0

    @property
    def count(self) -> int:
        """Gives the number of groups that have rows."""
        return int(np.count_nonzero(self.sizes))

    def largest(self, most: int = MOST_GROUPS) -> list[int]:
        """Gives the labels of the largest groups, by falling size."""
        return list(map(int, np.argsort(-self.sizes, kind="stable")[: min(most, self.count)]))

    def style(self, group: int) -> Style:
        """Gives the style of the group with this label."""
        label = f"{plain(self.names[group], 24)} ({self.sizes[group]:,})"
        return Style(label, _COLOURS[group % len(_COLOURS)], _MARKERS[group % len(_MARKERS)])

    def styles(self, most: int = MOST_GROUPS) -> dict[int, Style]:
        """Gives the styles of the largest groups, keyed by their labels and in that order."""
        return {group: self.style(group) for group in sorted(self.largest(most))}

    def split(self, labels: Ints) -> list[tuple[Style, Flags]]:
        """Pairs each style with the flags of its rows. Smaller groups share one, as does noise."""
        styles = self.styles()
        subsets = [(style, labels == group) for group, style in styles.items()]
        if more := self.count - len(styles):
            others = ~np.isin(labels, [NOISE, *styles])
            subsets.append((Style(f"{more:,} more", INK, "."), others))
        if self.noise:
            subsets.append((self.noise_style, labels == NOISE))
        return subsets

    @property
    def noise_style(self) -> Style:
        """Gives the style of the rows that are in no cluster."""
        return Style(f"noise ({self.noise:,})", GREY, "x")


def add_legend(
    figure: "Figure", styles: Sequence[Style], title: str, *more: Any, foot: float = 0.6
) -> None:
    """Adds a legend on the right, and widens the figure for it.

    `more` are further labelled artists, and `foot` is the inches below the axes.
    """
    from matplotlib.lines import Line2D

    keys = [*(Line2D([], [], label=style.label, **style.marks) for style in styles), *more]
    labels, columns = [str(key.get_label()) for key in keys], -(-len(keys) // _LEGEND_ROWS)
    legend = figure.legend(keys, labels, title=title, loc="upper right", ncols=columns, **_COMPACT)
    legend.set_alignment("left")
    width, height = np.divide(legend.get_window_extent().size, figure.dpi)
    figure.set_figheight(max(figure.get_figheight(), height + 0.2))
    set_margins(figure, width, foot)


def set_margins(figure: "Figure", beside: float, foot: float) -> None:
    """Gives the axes their final size, with these inches of room on their right and below."""
    # An automatic layout draws everything twice, and measures it more often still.
    figure.set_layout_engine(None)
    width, height = 7.9 + beside, figure.get_figheight()
    figure.set_figwidth(width)
    figure.subplots_adjust(1.15 / width, foot / height, 7.7 / width, 1 - 0.45 / height)
