"""Predicted amounts against the true ones."""

from typing import TYPE_CHECKING

from nearkin.base.sampling import random_sample
from nearkin.messages import counted
from nearkin.plots.groups import BLUE, GREY, INK
from nearkin.scores.scorer import Scorer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 5000


def draw_amounts(figure: "Figure", name: str, scorer: Scorer) -> None:
    """Draws a point for each row, on equal axes, with the lines of no error and of the baseline."""
    true, predicted = scorer.truth.values, scorer.predicted
    rows = counted(len(true), "row")
    if len(true) > _MOST_POINTS:
        shown = random_sample(len(true), _MOST_POINTS)
        true, predicted, rows = true[shown], predicted[shown], f"{_MOST_POINTS:,} of {rows}"
    r2, mae = scorer.score("r2"), scorer.score("mae")
    figure.set_size_inches(7, 7.2)
    axes = figure.add_subplot(xlabel=f"True {name}", ylabel=f"Predicted {name}", box_aspect=1)
    axes.set_title(
        f"Predicted against true ({rows})\n{'' if r2 is None else f'R² {r2:.3f}, '}"
        f"MAE {_amount(mae)} (baseline {_amount(scorer.baseline['mae'])})"
    )
    size, opacity = (22, 0.7) if len(true) < 500 else (9, 0.35)
    axes.scatter(true, predicted, size, BLUE, alpha=opacity, lw=0)
    ends = (*axes.get_xlim(), *axes.get_ylim())
    limits = min(ends), max(ends)
    axes.plot(limits, limits, color=INK, lw=1, label="no error")
    axes.axhline(scorer.constant, color=GREY, ls="--", lw=1, label="baseline: the mean")
    axes.set(xlim=limits, ylim=limits)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2)


def _amount(value: float | None) -> str:
    assert value is not None
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.3g}"
