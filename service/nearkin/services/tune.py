"""Tries a range of values for one parameter, and returns the curve with the best of them."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, create_model

from nearkin.algorithms import dbscan, kmeans
from nearkin.base.contract import Params, Shape, Training
from nearkin.base.fields import Count
from nearkin.base.neighbours import NeighbourParams
from nearkin.errors import InvalidInput
from nearkin.execution.local import reserve_fit
from nearkin.messages import counted
from nearkin.preprocessing.fields import ColumnField
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.training import params_of, prepare_table, training_of
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import stage
from nearkin.search.index import Index
from nearkin.selection import cluster_count
from nearkin.selection.cross_validation import CrossValidation
from nearkin.selection.eps import choose_eps, core_distances
from nearkin.selection.folds import SCHEMES, Scheme
from nearkin.selection.neighbour_count import CANDIDATES, best_count, score_of
from nearkin.services.requests import TrainingRequest, WeightFields
from nearkin.services.scoring import SampleFields, sampled_silhouettes, sampling_notes
from nearkin.store import Store
from nearkin.store.datasets import table_of

Candidates = Annotated[list[Count], Field(min_length=1, max_length=1000)]
_CURVE_ROWS, _CURVE_POINTS = 20_000, 1000


def _fields_of(params: type[Params], *left_out: str) -> Any:
    """Makes a base class with the algorithm's other parameters."""
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in params.model_fields.items()
        if name not in left_out and not name.startswith("return_")
    }
    return create_model("TuneRequest", __base__=TrainingRequest, **fields)


_KnnFields: Any = _fields_of(NeighbourParams, "n_neighbors")
_KmeansFields: Any = _fields_of(kmeans.Params, "n_clusters", "init")
_DbscanFields: Any = _fields_of(dbscan.Params, "eps")


class KnnTuneRequest(WeightFields, _KnnFields):  # type: ignore[misc]
    """The fields of a k-NN fit, with candidates in place of `n_neighbors`."""

    target: ColumnField = Field(description="What to predict.")
    candidates: Candidates | None = Field(None, description="For `n_neighbors`; 1 to 20.")
    cv: Scheme = Field(10, description=SCHEMES)


class KmeansTuneRequest(SampleFields, WeightFields, _KmeansFields):  # type: ignore[misc]
    """The fields of a k-means fit, with candidates in place of `n_clusters`."""

    init: Literal["k-means++", "k-means||", "random", "canopy"] = "k-means++"
    candidates: Candidates | None = Field(None, description="For `n_clusters`; 2 to 14.")


class DbscanTuneRequest(_DbscanFields):  # type: ignore[misc]
    """The fields of a DBSCAN fit, without `eps`."""


class Tuned(NamedTuple):
    """The reply to a tuning, and what its picture needs beside it."""

    reply: dict[str, Any]
    measure: str  # what the curve shows, to name an axis


def tune_knn(store: Store, request: KnnTuneRequest) -> Tuned:
    """Cross-validates k-NN with each candidate for `n_neighbors`."""
    params = params_of(request, NeighbourParams)
    prepared = prepare_table(table_of(store, request.data), request, params)
    scheme = request.cv
    if "cv" not in request.model_fields_set and 2 <= len(prepared.rows) < 10:
        scheme = len(prepared.rows)
    validation = CrossValidation(prepared, params, scheme)
    counts = sorted(set(request.candidates or CANDIDATES[: validation.fewest_rows]))
    with stage(0, 0.6):
        held_out, truth = validation.run(counts)
    with stage(0.6, 1):
        seen, known = validation.on_training_rows(counts)
    scores = {count: score_of(row, truth) for count, row in zip(counts, held_out, strict=True)}
    curve = [
        {"n_neighbors": count, "score": scores[count], "train_score": score_of(row, known)}
        for count, row in zip(counts, seen, strict=True)
    ]
    best, notes = best_count(scores), validation.notes()
    if scores[best] is None:
        notes.append("R² is undefined, as the target is constant.")
    notes += _edge_notes(best, counts, validation.fewest_rows)
    reply = _best(request, prepared, n_neighbors=best) | {"curve": curve, "notes": notes}
    return Tuned(reply, "R²" if truth.classes is None else "Accuracy")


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
        ) or _edge_notes(best, counts, most)
    whole = curve[0] if counts[0] == 1 else _kmeans_point(training, params, 1, None)
    reply = _best(request, prepared, n_clusters=best) | {"elbow": _elbow(whole, curve)}
    return Tuned(reply | {"curve": curve, "notes": notes}, "Inertia")


def tune_dbscan(store: Store, request: DbscanTuneRequest) -> Tuned:
    """Chooses `eps`, and gives the k-distance curve from which a person would choose it."""
    params = params_of(request, dbscan.Params)
    prepared = prepare_table(table_of(store, request.data), request, params)
    training, rows = training_of(prepared, params), len(prepared.rows)
    if params.min_samples > rows:
        raise InvalidInput(
            f"`min_samples` is {params.min_samples}, but the data has only {counted(rows, 'row')}. "
            f"Send {rows} or fewer.",
            code="too_few_rows",
        )
    with stage(0, 0):
        chosen, said = choose_eps(training, params.min_samples, params.random_state)
        eps, notes = chosen["eps"], list(said)
        reserve_fit(dbscan.ALGORITHM, Shape(*training.rows.shape), params)
        curve = _k_distances(training, params)
    found = dbscan.fit(training, params.model_copy(update={"eps": eps}))
    if rows > _CURVE_ROWS:
        notes.append(f"The curve is from a sample of {_CURVE_ROWS:,} rows, measured against all.")
    reply = {
        **_best(request, prepared, eps=eps, min_samples=params.min_samples),
        "n_clusters": int(found.labels.max()) + 1,
        "noise_fraction": found.details["n_noise"] / rows,
        "curve": curve,
        "notes": [*prepared.notes, *notes, *found.notes],
    }
    unit = "metres" if params.metric == "haversine" else params.metric
    scaled = "" if prepared.preparation.scale == "none" else ", scaled"
    return Tuned(reply, f"Distance that holds {params.min_samples} rows ({unit}{scaled})")


def _best(request: TrainingRequest, prepared: Prepared, **chosen: float) -> dict[str, Any]:
    """Gives the choice and all parameters that were sent, so that a fit repeats what was scored."""
    columns = {"data", "target", "ids", "sample_weight"}
    sent = request.model_fields_set - columns - {"candidates", "cv", "sample_size"}
    same = {name: value for name, value in request if name in sent}
    best = {**chosen, **same, "scale": prepared.preparation.scale}
    return {"best": best, **prepared.preparation.describe()}


def _edge_notes(best: int, counts: Sequence[int], most: int) -> list[str]:
    at_edge = len(counts) > 1 and best == counts[-1] < most
    return ["The best is the largest of the `candidates`, so try larger ones."] if at_edge else []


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


def _k_distances(training: Training, params: dbscan.Params) -> list[dict[str, Any]]:
    """Gives the curve's points: `rank` rows are core rows when eps is `distance`."""
    rows, total = training.rows, len(training.rows)
    reserve(2**23 + min(total, _CURVE_ROWS) * 16 * rows.shape[1], "The k-distance curve")
    if total > _CURVE_ROWS:
        rows = rows[np.random.default_rng(params.random_state).choice(total, _CURVE_ROWS, False)]
    index = Index(training.rows, training.metric)
    distances = np.sort(core_distances(index, rows, params.min_samples))
    ranks = np.linspace(0, len(rows) - 1, min(len(rows), _CURVE_POINTS)).round().astype(np.int64)
    return [
        {"rank": math.ceil((rank + 1) * total / len(rows)), "distance": float(distances[rank])}
        for rank in ranks.tolist()
    ]
