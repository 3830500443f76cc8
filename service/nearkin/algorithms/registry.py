"""The algorithms on offer. A new one is a module with an `ALGORITHM`, and a line here."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from nearkin.algorithms.contract import Algorithm

_MODULES = (
    "knn",
    "kmeans",
    "dbscan",
    "minibatch_kmeans",
    "bisecting_kmeans",
    "canopy",
    "agnes",
    "diana",
    "birch",
    "mdca",
    "spectral",
)

_found = [import_module(f"{__package__}.{m}") for m in _MODULES if find_spec(f"{__package__}.{m}")]

ALGORITHMS: dict[str, Algorithm[Any, Any]] = {
    module.ALGORITHM.name: module.ALGORITHM for module in _found if hasattr(module, "ALGORITHM")
}
