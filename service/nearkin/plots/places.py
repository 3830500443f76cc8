"""Places as a map: an equal-area projection about their middle, a graticule and a scale bar.

The projection is Lambert's azimuthal one, which has no seam at the date line or the poles. Places
all over the globe get Hammer's, which is the same formula on halved longitudes (Snyder 1987).
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats, Matrix
from nearkin.base.clusters import to_degrees
from nearkin.messages import counted
from nearkin.plots.groups import GREY, INK
from nearkin.plots.outlines import unit_vectors
from nearkin.plots.plane import Plane
from nearkin.search.metrics import EARTH_RADIUS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEGREE = np.radians(EARTH_RADIUS)  # metres
_WIDEST = np.radians(75)  # from the middle; beyond it, the azimuthal projection bends shapes
_DISTANT = 3  # times as far out as 99% of the rows, beyond which a row is left out of the frame
_SMALLEST = 50.0  # metres across the frame
_BACKING: Any = {"boxstyle": "square,pad=0.15", "fc": "#FFFFFFC0", "lw": 0}


class Projection(NamedTuple):
    """Maps latitudes and longitudes to metres east and north of a middle."""

    latitude: float
    longitude: float
    is_global: bool = False

    def __call__(self, places: Matrix) -> Matrix:
        """Projects places, whose longitudes may lie in any turn of the globe."""
        return self.offset(places[:, 0], _wrapped(places[:, 1] - self.longitude))

    def offset(self, latitudes: Any, eastings: Any) -> Matrix:
        """Projects places whose longitudes are counted from the middle's."""
        stretch, middle = 1 + self.is_global, np.radians(self.latitude)
        north, east = np.broadcast_arrays(np.radians(latitudes), np.radians(eastings) / stretch)
        across, along = np.cos(north) * np.cos(east), np.sin(north)
        height = np.sin(middle) * along + np.cos(middle) * across
        x, y = np.cos(north) * np.sin(east), np.cos(middle) * along - np.sin(middle) * across
        factor = EARTH_RADIUS * np.sqrt(2 / np.maximum(1 + height, 1e-9))
        return np.column_stack([stretch * factor * x, factor * y])


def of_places(sample: Matrix, convert: Callable[[Matrix], Matrix], crop: bool) -> Plane:
    """Makes the map of rows that `convert` turns into a latitude and a longitude.

    With `crop`, a few distant rows are left out, so that they do not shrink the rest to a dot.
    """
    places = convert(sample)
    projection, framed = _projection_for(places, crop)

    def frame(axes: "Axes", points: Matrix) -> None:
        _set_limits(axes, projection, points[framed])
        _draw_graticule(axes, projection)
        _draw_scale_bar(axes)
        (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
        if outside := int(((points < [left, bottom]) | (points > [right, top])).any(axis=1).sum()):
            axes.set_xlabel(f"The frame leaves out {counted(outside, 'distant row')}", loc="right")

    width, height = np.maximum(np.ptp(projection(places[framed]), axis=0), _SMALLEST)
    aspect = 0.5 if projection.is_global else height / width
    return Plane("", "", lambda rows: projection(convert(rows)), frame, aspect)


def _projection_for(places: Matrix, crop: bool) -> tuple[Projection, Flags]:
    """Chooses the projection, and flags the places that the frame must hold."""
    points = unit_vectors(places)
    reach = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    limit = _DISTANT * np.quantile(reach, 0.99)
    framed = reach <= (limit if crop and limit else np.inf)
    middle = _middle(points[framed])
    if (points[framed] @ middle).min() > np.cos(_WIDEST) * np.linalg.norm(middle):
        north, east = to_degrees(middle[None])[0]
        return Projection(north, east), framed
    # The seam is the date line, as on most maps, unless the places leave a far wider gap elsewhere.
    longitudes = np.sort(_wrapped(places[:, 1]))
    gaps = np.diff(longitudes, append=longitudes[0] + 360)
    widest = gaps.argmax()
    seam = longitudes[widest] + gaps[widest] / 2 if gaps[widest] > 2 * gaps[-1] + 10 else 180
    return Projection(0, _wrapped(seam + 180), is_global=True), np.ones(len(places), bool)


def _middle(points: Matrix) -> Floats:
    """Finds about the centre of the smallest ball around points (Badoiu and Clarkson 2003)."""
    middle: Floats = points[0]
    for step in range(2, 60):
        middle = middle + (points[np.square(points - middle).sum(axis=1).argmax()] - middle) / step
    return middle


def _set_limits(axes: "Axes", projection: Projection, points: Matrix) -> None:
    """Frames the points, with a metre as long across as upward."""
    if projection.is_global:
        points = projection.offset([0, 0, -90, 90], [-180, 180, 0, 0]) / 1.08
    low, high, size = points.min(axis=0), points.max(axis=0), np.array(axes.bbox.size)
    half = size * (np.maximum(high - low, _SMALLEST) / size).max() * 0.56
    (left, bottom), (right, top) = (low + high) / 2 - half, (low + high) / 2 + half
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.spines[:].set(visible=not projection.is_global, color=GREY)


def _draw_graticule(axes: "Axes", projection: Projection) -> None:
    """Draws meridians and parallels at round degrees, and labels them."""
    from matplotlib.ticker import MaxNLocator

    def round_values(low: float, high: float, count: int) -> Floats:
        steps = [1, 1.5, 3, 6, 10] if high - low > 10 * count else [1, 2, 5, 10]
        return np.asarray(MaxNLocator(count, steps=steps).tick_values(low, high))

    limits = np.array([axes.get_xlim(), axes.get_ylim()])
    reach = 1.3 * np.hypot(*np.abs(limits).max(axis=1)) / _DEGREE  # degrees of arc, past any corner
    south, north = np.clip(projection.latitude + np.array([-reach, reach]), -90, 90)
    has_pole = reach / 1.3 > 90 - abs(projection.latitude)
    turn = 180 if has_pole else min(1.3 * reach / np.cos(np.radians(projection.latitude)), 180)
    latitudes, eastings = np.linspace(south, north, 181), np.linspace(-turn, turn, 361)
    parallels = {
        _degrees(value, "NS"): projection.offset(value, eastings)
        for value in round_values(south, north, 6 if projection.is_global else 14)
        if abs(value) < 90
    }
    meridians = {
        _degrees(_wrapped(value), "EW"): projection.offset(latitudes, easting)
        for value in round_values(projection.longitude - turn, projection.longitude + turn, 13)
        if abs(easting := value - projection.longitude) <= 180
    }
    rim = [projection.offset(latitudes, side) for side in (-180, 180) if projection.is_global]
    for line in (*parallels.values(), *meridians.values(), *rim):
        axes.plot(*line.T, color="#DADADA", lw=0.6, zorder=0)
    axes.tick_params(labelsize=9, color=GREY)
    _label_lines(axes, 0, meridians, limits)
    _label_lines(axes, 1, parallels, limits)


def _label_lines(axes: "Axes", along: int, lines: dict[str, Matrix], limits: Matrix) -> None:
    """Labels lines where they cross the edge that runs `along` x or y, or else inside the frame."""
    ticks: dict[float, str] = {}
    room = np.ptp(limits[along]) / (10, 20)[along]
    for label, line in lines.items():
        beyond = line[:, 1 - along] - limits[1 - along, 0]
        inside = line[((limits[:, 0] < line) & (line < limits[:, 1])).all(axis=1)]
        for at in np.flatnonzero(beyond[:-1] * beyond[1:] < 0):
            share = beyond[at] / (beyond[at] - beyond[at + 1])
            tick = line[at, along] + share * (line[at + 1, along] - line[at, along])
            if limits[along, 0] < tick < limits[along, 1] and all(
                abs(tick - other) > room for other in ticks
            ):
                ticks[tick] = label
        if len(inside) == len(line):  # a ring about a pole, or any line of the whole globe
            x, y = line[0 if along else len(line) // 2]
            ha, va = ("right", "center") if along else ("center", "top")
            axes.text(x, y, label, size=7, color="#555555", bbox=_BACKING, ha=ha, va=va)
    (axes.set_yticks if along else axes.set_xticks)(list(ticks), list(ticks.values()))


def _draw_scale_bar(axes: "Axes") -> None:
    """Draws a round length of up to a fifth of the frame's width, under its left corner."""
    width = np.ptp(axes.get_xlim())
    power = 10 ** np.floor(np.log10(width / 5))
    metres = max(step * power for step in (1, 2, 5) if step * power <= width / 5 * 1.001)
    text = f"{metres / 1000:,.0f} km" if metres >= 1000 else f"{metres:.0f} m"
    below = -0.48 * axes.figure.dpi / axes.bbox.height
    place: Any = {"transform": axes.transAxes, "clip_on": False, "color": INK}
    axes.plot([0, metres / width], [below] * 2, "|-", lw=1.5, ms=7, gid="scale-bar", **place)
    if width > 1.5 * EARTH_RADIUS:
        text += " at the centre"
    axes.text(metres / width + 0.012, below, text, size=9, va="center", **place)


def _degrees(value: float, sides: str) -> str:
    size = round(abs(value), 7)
    side = "" if size in (0, 180) else sides[int(value < 0)]
    return f"{np.format_float_positional(size, trim='-')}°{side}"


def _wrapped(degrees: Any) -> Any:
    return (degrees + 180) % 360 - 180
