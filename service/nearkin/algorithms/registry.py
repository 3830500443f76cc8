"""The algorithms on offer. A new one is a module with an `ALGORITHM`, and a line here."""

from importlib import import_module
from typing import Any

from nearkin.base.contract import Algorithm, Output

_MODULES = (
    "knn",
    "kmeans",
    "dbscan",
    "hdbscan",
    "minibatch_kmeans",
    "bisecting_kmeans",
    "canopy",
    "agnes",
    "diana",
    "birch",
    "mdca",
    "spectral",
    "leiden",
    "outliers",
)

ALGORITHMS: dict[str, Algorithm[Any, Any]] = {
    algorithm.name: algorithm
    for algorithm in (import_module(f"{__package__}.{name}").ALGORITHM for name in _MODULES)
}


def own_outputs() -> list[Output]:
    """Gives the per-row outputs that only some algorithms of a kind have."""
    return [output for algorithm in ALGORITHMS.values() for output in algorithm.outputs]
