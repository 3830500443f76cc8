"""Linear or logarithmic axes, whichever spreads the rows out."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.arrays import Floats, Matrix

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.colorbar import Colorbar

# The share of an axis that the middle 80% of the rows take. In a normal sample it is about 0.4.
_CROWDED, _SPREAD = 0.17, 0.12
_ROUNDING = 1e-12  # of the largest value: a zero that was scaled and unscaled is no longer one
_LINEAR_WIDTH = 0.4  # decades on each side of zero, at which the scale has no kink
_MOST_TICKS = 9
_MOST_DAYS = 500_000  # from 1970, so that an axis with its margins stays after the year 1


def scale_axes(axes: "Axes", points: Matrix, dates: Collection[int] = ()) -> None:
    """Gives a log scale to each axis on which a long tail would crowd the points together.

    The axes whose numbers are in `dates` hold days since 1970, and show them as dates.
    """
    sides = (axes.xaxis, axes.set_xscale), (axes.yaxis, axes.set_yscale)
    for at, ((axis, set_scale), values) in enumerate(zip(sides, points.T, strict=True)):
        if at in dates and np.abs(values).max() < _MOST_DAYS:
            _mark_dates(axis)
            continue
        if (linear := linear_range(values)) is not None:
            set_scale(_log_scale(linear))
            axes.autoscale_view()
        _mark(axis, values, linear)


def colour_scale(bar: "Colorbar", values: Floats) -> None:
    """Gives a log scale to the colours of long-tailed values."""
    from matplotlib.colors import LogNorm, SymLogNorm

    if (linear := linear_range(values)) is not None:
        ends: Any = {"vmin": values.min(), "vmax": values.max()}
        bar.mappable.set_norm(
            SymLogNorm(linear, _LINEAR_WIDTH, **ends) if linear else LogNorm(**ends)
        )
    _mark(bar.long_axis, values, linear)


def linear_range(values: Floats) -> float | None:
    """Gives the size up to which a log scale stays linear, or None if no log scale is called for.

    That size is 0 if all values are positive. Zeros take no part in the choice, since no scale
    spreads them out.
    """
    others = values[np.abs(values) > _ROUNDING * np.abs(values).max()]
    if len(others) < 20 or np.ptp(others) == 0:
        return None
    if len(others) == len(values) and values.min() > 0:
        linear, logs = 0.0, np.log(others)
    else:
        small = np.quantile(np.abs(others), 0.5 if others.min() < 0 < others.max() else 0.1)
        power = 10 ** np.floor(np.log10(small))
        linear = float(min(step * power for step in (1, 2, 5, 10) if step * power >= small))
        logs = np.arcsinh(others / linear)
    before, after = _middle_share(others), _middle_share(logs)
    return linear if before < _CROWDED and after > max(2 * before, _SPREAD) else None


def _log_scale(linear: float) -> Any:
    from matplotlib.scale import LogScale, SymmetricalLogScale

    return SymmetricalLogScale(linthresh=linear, linscale=_LINEAR_WIDTH) if linear else LogScale()


def _mark(axis: "Axis", values: Floats, linear: float | None) -> None:
    """Writes an axis's ticks as plain numbers, and says in its label if it has a log scale."""
    if linear is not None or 1e4 <= np.abs(values).max() < 1e12:
        axis.set_major_formatter(_number)
    if linear is not None:
        axis.set_ticks(_ticks(*axis.get_view_interval(), linear))
        axis.minorticks_off()
        first, *others = axis.get_label_text().split("\n")
        sign = "±" if values.min() <= -linear else ""
        beyond = f" beyond {sign}{_number(linear)}" if linear else ""
        axis.set_label_text("\n".join([f"{first}, log scale{beyond}", *others]))


def _mark_dates(axis: "Axis") -> None:
    import matplotlib.dates

    dates: Any = matplotlib.dates  # which has no type hints
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=9))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _middle_share(values: Floats) -> float:
    low, high = np.quantile(values, [0.1, 0.9])
    return float((high - low) / (np.ptp(values) or 1))


def _ticks(low: float, high: float, linear: float) -> list[float]:
    """Chooses round values between the limits, as many as can be read."""
    first, last = np.log10([linear or low, max(-low, high, linear)])
    powers = 10.0 ** np.arange(np.floor(first + 1e-9), last + 1)
    choices = [np.outer(powers, steps).ravel() for steps in ([1, 2, 5], [1, 3])]
    for sizes in (*choices, *(powers[::step] for step in range(1, len(powers) + 1))):
        sizes = sizes[sizes > 0.99 * linear]
        ticks = [tick for tick in (*-sizes[::-1], 0, *sizes) if low <= tick <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks


def _number(value: float, _: Any = None) -> str:
    return (f"{value:,.12g}" if abs(value) < 1e12 else f"{value:g}").replace("-", "\N{MINUS SIGN}")
