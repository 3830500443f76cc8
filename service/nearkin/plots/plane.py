"""The two directions in which rows are shown."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Matrix
from nearkin.plots.canvas import plain


class Plane(NamedTuple):
    """Projects rows onto a picture's axes, and names those axes."""

    x_label: str
    y_label: str
    project: Callable[[Matrix], Matrix]  # from rows to two columns, or one if `y_label` is empty


def of_columns(names: list[str], columns: list[int], convert: Callable[[Matrix], Matrix]) -> Plane:
    """Makes the plane of one or two columns of the converted rows."""
    labels = [plain(names[column]) or " " for column in columns]
    return Plane(labels[0], "".join(labels[1:]), lambda rows: convert(rows)[:, columns])


def of_components(sample: Matrix, convert: Callable[[Matrix], Matrix]) -> Plane:
    """Makes the plane of the first two principal components, found by subspace iteration."""
    points = convert(sample)
    middle = points.mean(axis=0)
    centred = (points - middle) / (np.abs(points - middle).max() or 1)
    basis = np.random.default_rng(0).normal(size=(points.shape[1], min(points.shape[1], 16)))
    for _ in range(6):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    along = centred @ basis
    variances, rotation = np.linalg.eigh(along.T @ along)
    axes = basis @ rotation[:, :-3:-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])  # the sign is arbitrary, so fix it
    shares = np.abs(variances[:-3:-1]) / (np.square(centred).sum() or 1)
    first, second = (
        f"Principal component {rank} ({share:.0%} of the variance)"
        for rank, share in enumerate(shares, start=1)
    )
    return Plane(first, second, lambda rows: (convert(rows) - middle) @ axes)
