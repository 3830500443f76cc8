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

# Okabe and Ito's colours for colour-blind readers, with a wine red for their pale yellow.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
_COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", VERMILION, "#661133")
_MARKERS = "o^sDvP<>"  # one more than colours, so that neighbours differ in both
GREY, INK = "#8C8C8C", "#222222"
MOST_GROUPS = 50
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
    """Styles the clusters or classes of a picture. Small groups share a style, as does noise."""

    title: str  # of the legend
    names: Sequence[object]
    sizes: Ints
    noise: int = 0

    def styles(self) -> dict[int, Style]:
        """Gives each of the largest groups a style of its own, keyed by its label."""
        largest = np.sort(np.argsort(-self.sizes, kind="stable")[:MOST_GROUPS]).tolist()
        return {
            group: Style(
                f"{plain(self.names[group], 24)} ({self.sizes[group]:,})",
                _COLOURS[rank % len(_COLOURS)],
                _MARKERS[rank % len(_MARKERS)],
            )
            for rank, group in enumerate(largest)
        }

    def split(self, labels: Ints) -> list[tuple[Style, Flags]]:
        """Pairs each style with the flags of the rows that are drawn in it."""
        styles = self.styles()
        subsets = [(style, labels == group) for group, style in styles.items()]
        if smaller := len(self.sizes) - len(styles):
            others = ~np.isin(labels, [NOISE, *styles])
            subsets.append((Style(f"{smaller:,} smaller", INK, "."), others))
        if self.noise:
            subsets.append((Style(f"noise ({self.noise:,})", GREY, "x"), labels == NOISE))
        return subsets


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
    # Fixed margins, as an automatic layout draws everything twice and measures it more often still.
    figure.set_layout_engine(None)
    width, height = 7.8 + legend.get_window_extent().width / figure.dpi, figure.get_figheight()
    figure.set_figwidth(width)
    figure.subplots_adjust(1.05 / width, foot / height, 7.6 / width, 1 - 0.45 / height)
