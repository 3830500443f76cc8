"""Tunes k-means' `n_clusters`, by the silhouette and the elbow."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from nearkin.algorithms import kmeans
from nearkin.base.contract import Shape, Training
from nearkin.execution.local import reserve_fit
from nearkin.preprocessing.training import params_of, prepare_table, training_of
from nearkin.runtime.memory import scratch
from nearkin.runtime.tasks import stage
from nearkin.selection import cluster_count
from nearkin.services.requests import WeightFields
from nearkin.services.scoring import SampleFields, sampled_silhouettes, sampling_notes
from nearkin.services.tune.common import Candidates, Tuned, best_of, edge_notes, fields_of
from nearkin.store import Store
from nearkin.store.datasets import table_of

_KmeansFields: Any = fields_of(kmeans.Params, "n_clusters", "init")


class KmeansTuneRequest(SampleFields, WeightFields, _KmeansFields):  # type: ignore[misc]
    """The fields of a k-means fit, with candidates in place of `n_clusters`."""

    init: Literal["k-means++", "k-means||", "random", "canopy"] = "k-means++"
    candidates: Candidates | None = Field(None, description="For `n_clusters`; 2 to 14.")


def tune_kmeans(store: Store, request: KmeansTuneRequest) -> Tuned:
    """Fits k-means with each candidate for `n_clusters`, and compares the silhouettes."""
    params = params_of(request, kmeans.Params)
    prepared = prepare_table(table_of(store, request.data), request, params)
    training = training_of(prepared, params)
    most = cluster_count.most_clusters(training)
    counts = sorted(set(request.candidates or range(2, max(min(most, 14), 2) + 1)))
    curve = []
    for done, count in enumerate(counts):
        with stage(done / len(counts), (done + 1) / len(counts)), prepared.restating():
            curve.append(_kmeans_point(training, params, count, request.sample_size))
    scores = {point["n_clusters"]: point["silhouette"] for point in curve}
    best = max(counts, key=lambda count: -2 if scores[count] is None else scores[count])
    notes = [*prepared.notes, *sampling_notes(len(training.rows), request.sample_size)]
    if None in scores.values():
        notes.append("The silhouette is undefined for one cluster, and for one cluster a row.")
    if scores[best] is not None:
        notes += cluster_count.evenness_notes(
            training, params, kmeans.sweep, kmeans.memory, best, scores[best]
        ) or edge_notes(best, counts, most)
    whole = curve[0] if counts[0] == 1 else _kmeans_point(training, params, 1, None)
    reply = best_of(request, prepared, n_clusters=best) | {"elbow": _elbow(whole, curve)}
    return Tuned(reply | {"curve": curve, "notes": notes}, "Inertia")


def _kmeans_point(
    training: Training, params: kmeans.Params, count: int, sample_size: int | None
) -> dict[str, Any]:
    params = params.model_copy(update={"n_clusters": count})
    with scratch(), stage(0, 0.2):
        reserve_fit(kmeans.ALGORITHM, Shape(*training.rows.shape), params)
        found = kmeans.fit(training, params)
    silhouette = None
    if 2 <= count < len(training.rows):
        with stage(0.2, 1):
            values = sampled_silhouettes(
                training.rows, found.labels, training.metric, sample_size, params.random_state
            )
        silhouette = float(np.nanmean(values))
    return {"n_clusters": count, "inertia": found.details["inertia"], "silhouette": silhouette}


def _elbow(whole: dict[str, Any], curve: list[dict[str, Any]]) -> int | None:
    """Finds the count after which the inertia's relative fall slows most. `whole` is for 1."""
    points = [whole, *(point for point in curve if point["n_clusters"] > 1)]
    if len(points) < 3:
        return None
    counts = np.array([point["n_clusters"] for point in points])
    inertias = np.array([point["inertia"] for point in points])
    falls = -np.diff(np.log(np.maximum(inertias, inertias[0] * 1e-15))) / np.diff(counts)
    # The constant keeps two tiny falls from making a large ratio.
    slowing = falls[:-1] / (np.maximum(falls[1:], 0) + 0.05)
    slowing[0] /= 2  # the first split of any long table gains much
    return int(counts[1 + slowing.argmax()])
