"""Turns `auto` into numbers, where choosing means comparing the results of many fits."""

from typing import Any, get_args

from nearkin.algorithms import canopy, dbscan, kmeans, knn
from nearkin.base.contract import Algorithm, P, Training
from nearkin.selection.cluster_count import choose_count
from nearkin.selection.eps import choose_eps
from nearkin.selection.neighbour_count import choose_neighbours


def resolve(algorithm: Algorithm[P, Any], training: Training, params: P) -> tuple[P, list[str]]:
    """The parameters to fit with, and notes. Any other `auto` is left to the algorithm."""
    value: float
    if isinstance(params, knn.Params) and params.n_neighbors == "auto":
        name, value, notes = "n_neighbors", choose_neighbours(training, params), list[str]()
    elif isinstance(params, dbscan.Params) and params.eps == "auto":
        name, (value, notes) = "eps", choose_eps(training, params)
    elif getattr(params, "n_clusters", None) == "auto" and not (
        algorithm.settles_count and algorithm.settles_count(training, params)
    ):
        name, (value, notes) = "n_clusters", choose_count(algorithm, training, params)
    elif isinstance(params, canopy.Params) and params.t1 == params.t2 == "auto":
        # Canopies are round too, so k-means can tell whether there is anything to find.
        known = params.metric in get_args(kmeans.CentredMetric)
        probe = kmeans.Params(metric=params.metric) if known else None
        return params, choose_count(kmeans.ALGORITHM, training, probe)[1] if probe else []
    else:
        return params, []
    return params.model_copy(update={name: value}), notes
