"""The columns' weights, as bars from the heaviest down."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from nearkin.plots.canvas import plain
from nearkin.plots.groups import BLUE, INK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST = 25


def draw_weights(figure: "Figure", title: str, columns: Mapping[str, Mapping[str, float]]) -> None:
    """Draws the `weight` of the columns that count most, each labelled with its `share`."""
    ranked = sorted(columns, key=lambda name: (-columns[name]["weight"], -columns[name]["share"]))
    shown, label = ranked[:_MOST], "Weight, with the share of the distance beside each bar"
    if rest := ranked[_MOST:]:
        label += f"; {len(rest):,} more hold {sum(columns[name]['share'] for name in rest):.0%}"
    axes = figure.add_subplot(title=title, xlabel=label)
    bars = axes.barh(range(len(shown)), [columns[name]["weight"] for name in shown], color=BLUE)
    shares = [f"{columns[name]['share']:.1%}" for name in shown]
    axes.bar_label(bars, shares, padding=3, size=8, color=INK)
    axes.set_yticks(range(len(shown)), [plain(name, 32) for name in shown], size=9)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.margins(x=0.08)
