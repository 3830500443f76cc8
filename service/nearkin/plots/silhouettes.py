"""Each cluster's silhouettes, as a block of bars from the best row to the worst."""

from typing import TYPE_CHECKING

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.plots.groups import INK, Groups, add_legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_silhouettes(
    figure: "Figure", title: str, groups: Groups, labels: Ints, values: Floats
) -> None:
    """Draws the rows' silhouettes as sorted bars, cluster by cluster, and marks their mean."""
    axes = figure.add_subplot(title=title, xlabel="Silhouette", ylabel="Rows, by cluster")
    styles = {g: s._replace(marker="s") for g, s in groups.styles().items() if g in labels}
    gap, top, ticks = np.isin(labels, list(styles)).sum() / 150, 0.0, dict[str, float]()
    for group, style in styles.items():
        bars = np.sort(values[labels == group])[::-1]
        edges = top + np.arange(len(bars) + 1)
        axes.fill_betweenx(edges, np.append(bars, bars[-1]), step="post", color=style.colour, lw=0)
        if edges.mean() - max(ticks.values(), default=-np.inf) > 5 * gap:  # room for its number
            ticks[str(group)] = edges.mean()
        top = edges[-1] + gap
    axes.set_yticks(list(ticks.values()), list(ticks), size=9)
    axes.set(xlim=(min(values.min(), 0) - 0.05, 1), ylim=(top, -gap))
    axes.axvline(0, color=INK, lw=0.6)
    mean = axes.axvline(values.mean(), color=INK, ls="--", label=f"mean {values.mean():.3f}")
    add_legend(figure, list(styles.values()), groups.title, mean)
