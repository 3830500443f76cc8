"""The two directions in which rows are shown."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.plots.canvas import plain
from nearkin.plots.scales import scale_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAIN_COLUMNS = 3  # that an axis is named after, at most
_LEAST_LOADING = 0.15  # below which no column stands out, as among pixels
_LONGEST_MEANING = 70  # letters that fit along an axis


class Plane(NamedTuple):
    """Projects rows onto a picture's axes, and names those axes."""

    x_label: str
    y_label: str
    project: Callable[[Matrix], Matrix]  # from rows to two columns, or one if `is_line`
    # Sets the scales, limits and ticks for these points, once the axes have their final size.
    frame: Callable[["Axes", Matrix], None] = scale_axes
    aspect: float = 2 / 3  # the height that suits the axes, over their width
    is_line: bool = False
    has_centres: bool = True  # whether the mean of some rows is drawn at a place of any meaning


class Components(NamedTuple):
    """The first two principal components of some points."""

    mean: Floats
    directions: Matrix  # a column for each
    shares: Floats  # of the variance

    @classmethod
    def of(cls, points: Matrix) -> "Components":
        """Finds the components by subspace iteration. The points have two columns or more."""
        mean = points.mean(axis=0)
        centred = (points - mean) / (np.abs(points - mean).max() or 1)
        basis = np.random.default_rng(0).normal(size=(points.shape[1], min(points.shape[1], 16)))
        for _ in range(6):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        along = centred @ basis
        variances, rotation = np.linalg.eigh(along.T @ along)
        axes = basis @ rotation[:, :-3:-1]
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])  # an arbitrary sign is fixed
        return cls(mean, axes, np.abs(variances[:-3:-1]) / (np.square(centred).sum() or 1))

    def project(self, points: Matrix) -> Matrix:
        """Gives each point's two coordinates."""
        return (points - self.mean) @ self.directions


def of_columns(
    names: list[str],
    columns: list[int],
    convert: Callable[[Matrix], Matrix],
    dates: Collection[str],
) -> Plane:
    """Makes the plane of one or two columns of the converted rows. `dates` name columns of days."""
    labels = [plain(names[column]) for column in columns]
    return Plane(
        labels[0],
        "".join(labels[1:]),
        lambda rows: convert(rows)[:, columns],
        partial(
            scale_axes, dates=[at for at, column in enumerate(columns) if names[column] in dates]
        ),
        is_line=len(columns) == 1,
    )


def of_components(
    components: Components, convert: Callable[[Matrix], Matrix], meanings: Sequence[str]
) -> Plane:
    """Makes the plane of the converted rows' components, each labelled with its meaning."""
    first, second = (
        f"Principal component {rank} ({share:.0%} of the variance)\n{meaning}".strip()
        for rank, share, meaning in zip((1, 2), components.shares, meanings, strict=True)
    )
    return Plane(first, second, lambda rows: components.project(convert(rows)))


def main_columns(names: Sequence[str], loadings: Floats, signed: bool = True) -> str:
    """Words a direction by the columns that load on it most. A column without a name is skipped."""
    sizes = np.abs(loadings) / (np.linalg.norm(loadings) or 1)
    phrases: dict[str, list[str]] = {}
    meaning = ""
    for column in np.argsort(-sizes, kind="stable")[:_MAIN_COLUMNS].tolist():
        if names[column] and sizes[column] > max(sizes.max() / 2, _LEAST_LOADING):
            verb = "rises with" if loadings[column] > 0 else "falls with"
            phrases.setdefault(verb if signed else "mostly", []).append(plain(names[column], 32))
            longer = "; ".join(f"{start} {', '.join(rest)}" for start, rest in phrases.items())
            meaning = longer if len(longer) <= _LONGEST_MEANING else meaning
    return meaning
