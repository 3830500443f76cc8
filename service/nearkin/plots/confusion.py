"""The confusion matrix, shaded by each true class's shares so that a rare class shows too."""

from typing import TYPE_CHECKING

import numpy as np

from nearkin.arrays import IntMatrix
from nearkin.messages import counted
from nearkin.plots.canvas import plain
from nearkin.plots.groups import INK
from nearkin.scores.scorer import Scorer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHARES, _MOST_COUNTS, _MOST_NAMES = 8, 20, 60  # classes at which each still has room


def draw_confusion(figure: "Figure", name: str, scorer: Scorer, counts: IntMatrix) -> None:
    """Draws a row for each true class and a column for each predicted one."""
    size, support = len(counts), counts.sum(axis=1)
    shares = counts / np.maximum(support, 1)[:, None]
    figure.set_size_inches((7.4, 5.8) if size <= _MOST_SHARES else (10.5, 9))
    axes = figure.add_subplot(xlabel=f"Predicted {name}", ylabel=f"True {name} (rows)")
    axes.set_title(
        f"Confusion matrix ({counted(int(support.sum()), 'row')})\n"
        f"accuracy {scorer.score('accuracy'):.3f} (baseline {scorer.baseline['accuracy']:.3f}), "
        f"balanced {scorer.score('balanced_accuracy'):.3f}"
    )
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, label="Share of the true class", format=lambda share, _: f"{share:.0%}")
    axes.spines[:].set_visible(False)

    names = [plain(each, 24) for each in scorer.truth.classes or ()]
    ticks, points = range(0, size, -(-size // _MOST_NAMES)), 10 if size <= _MOST_COUNTS else 7
    axes.set_yticks(ticks, [f"{names[code]} ({support[code]:,})" for code in ticks], size=points)
    axes.set_xticks(ticks, [names[code] for code in ticks], size=points)
    if max(map(len, names)) * len(ticks) > 45:
        for label in axes.get_xticklabels():
            label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    if size > _MOST_COUNTS:
        return
    for (row, column), count in np.ndenumerate(counts):
        share, roomy = shares[row, column], size <= _MOST_SHARES
        text = f"{count:,}\n{share:.1%}" if roomy and count else f"{count:,}"
        if count or roomy:
            colour, points = "white" if share > 0.55 else INK, 11 if size <= 5 else 8
            axes.text(column, row, text, ha="center", va="center", color=colour, size=points)
