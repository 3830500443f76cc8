"""The curve of each tuning, from its reply, with the choice marked."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.arrays import Floats
from nearkin.messages import counted
from nearkin.plots.groups import BLUE, GREY, INK, ORANGE, VERMILION

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Reply = Mapping[str, Any]


def draw_knn(figure: "Figure", reply: Reply, measure: str) -> None:
    """Draws the held-out and training scores against the number of neighbours."""
    counts, best = _series(reply, "n_neighbors"), reply["best"]["n_neighbors"]
    axes = figure.add_subplot(
        title="k-NN: how many neighbours?", xlabel="n_neighbors", ylabel=measure
    )
    axes.plot(counts, _series(reply, "score"), "o-", color=BLUE, label="rows held out")
    axes.plot(counts, _series(reply, "train_score"), "^:", color=ORANGE, label="training rows")
    if reply["baseline"] is not None:
        axes.axhline(reply["baseline"], color=GREY, lw=1, label="baseline")
    _mark_count(axes, counts, best, f"best: {best}")
    if counts[-1] > 25 * counts[0]:  # or the small counts would crowd together
        axes.set_xscale("log")
        ticks = [k for power in range(10) for k in np.array([1, 2, 5]) * 10**power]
        ticks = [k for k in ticks if counts[0] <= k <= counts[-1]]
        axes.set_xticks(ticks, map(str, ticks))


def draw_kmeans(figure: "Figure", reply: Reply, measure: str) -> None:
    """Draws the silhouette and the inertia against the number of clusters, side by side."""
    counts, best, elbow = _series(reply, "n_clusters"), reply["best"]["n_clusters"], reply["elbow"]
    left, right = figure.subplots(1, 2)
    figure.set_size_inches(10, 4.6)
    left.set(title="k-means: the silhouette", xlabel="n_clusters", ylabel="Mean silhouette")
    left.plot(counts, _series(reply, "silhouette"), "o-", color=BLUE, label="silhouette")
    _mark_count(left, counts, best, f"best: {best}")
    right.set(title="k-means: the elbow", xlabel="n_clusters", ylabel=measure)
    right.plot(counts, _series(reply, "inertia"), "^-", color=ORANGE, label="inertia")
    _mark_count(right, counts, elbow, f"elbow: {elbow}")


def draw_dbscan(figure: "Figure", reply: Reply, measure: str) -> None:
    """Draws the sorted k-distance curve, with a line at the chosen `eps`."""
    distances, eps = _series(reply, "distance"), reply["best"]["eps"]
    axes = figure.add_subplot(title="DBSCAN: the k-distance curve", ylabel=measure)
    axes.set_xlabel("Rows, from the densest to the sparsest")
    axes.plot(_series(reply, "rank"), distances, color=BLUE, lw=2, label="k-distance")
    outcome = f"{counted(reply['n_clusters'], 'cluster')}, {reply['noise_fraction']:.1%} noise"
    axes.axhline(eps, color=VERMILION, ls="--", label=f"best: eps {eps:g} ({outcome})")
    if 0 < 20 * eps < distances[-1]:  # a far outlier would flatten all the rest
        axes.set_ylim(0, 5 * eps)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2)


def _series(reply: Reply, name: str) -> Floats:
    return np.array([point[name] for point in reply["curve"]], dtype=np.float64)


def _mark_count(axes: "Axes", counts: Floats, choice: int | None, label: str) -> None:
    if choice is not None:
        axes.axvline(choice, color=INK, ls="--", lw=1, label=label)
    if len(counts) <= 20 and np.ptp(counts) < 25:
        axes.set_xticks(counts)
    else:
        axes.locator_params("x", integer=True)
    axes.grid(alpha=0.25)
    axes.legend(loc="best", frameon=True, edgecolor="none")
