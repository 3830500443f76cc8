"""Scores a clustering: with noise set aside, and a note for each score that is undefined."""

from collections.abc import Mapping

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.clustering import NOISE
from nearkin.base.clusters import renumbered
from nearkin.base.contract import Task
from nearkin.errors import InvalidInput
from nearkin.models.reply_size import NUMBER_BYTES, check_reply
from nearkin.models.results import ResultColumn, RowResults
from nearkin.preprocessing.fields import FitSettings
from nearkin.preprocessing.learning import prepare
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.roles import to_target
from nearkin.preprocessing.training import stated_metric
from nearkin.runtime.memory import reserve
from nearkin.scores.agreement import agreement
from nearkin.scores.dispersion import Dispersion
from nearkin.search import metrics
from nearkin.search.embedding import embed
from nearkin.search.metrics import EARTH_RADIUS, Metric
from nearkin.services.evaluate.columns import complete, has_fraction
from nearkin.services.evaluate.request import (
    CLUSTERS,
    FEATURES,
    EvaluateRequest,
    allow,
    require,
)
from nearkin.services.evaluate.scorecard import Scorecard
from nearkin.services.scoring import sampled_silhouettes, sampling_notes
from nearkin.store import Store
from nearkin.tables.column import Column
from nearkin.tables.table import Table


def of_labels(_: Store, table: Table | None, request: EvaluateRequest) -> Scorecard:
    """Scores the `labels` that were sent."""
    roles = {"labels": request.labels, "target": request.target}
    if table is None or (request.features is None and _has_only(table, roles)):
        require(request.target, "labels", "`data` with features, `target`, or both")
        allow(request, "`labels` without features in `data`", {"labels", "noise"})
        card = Scorecard()
        with complete(table, roles, request, card) as columns:
            _add_agreement(card, _clusters(columns["labels"]), columns["target"], request.task)
        return card
    allow(request, "`labels`", {"labels"} | FEATURES | CLUSTERS)
    prepared = prepare(
        table,
        FitSettings(request, stated_metric(request), request.p),
        {**roles, "ids": request.ids},
    )
    with prepared.restating():
        metric = Metric.learn(request.metric, prepared.rows, request.p)
        return of_clustering(prepared, _clusters(prepared.roles["labels"]), metric, request)


def of_clustering(
    prepared: Prepared, labels: Ints, metric: Metric, request: EvaluateRequest
) -> Scorecard:
    """Scores the clusters of prepared rows, and against their target if they have one."""
    card = Scorecard.of(prepared)
    if "target" in prepared.roles:
        _add_agreement(card, labels, prepared.roles["target"], request.task)
    if request.return_samples:
        check_reply(prepared.row_map.total * NUMBER_BYTES)
    values = _add_clustering(card, prepared.rows, labels, metric, request)
    if request.return_samples:
        column = ResultColumn("silhouette_samples", "silhouette", values)
        card.rows = RowResults(
            prepared.row_map, prepared.ids, prepared.preparation.id_name, (column,)
        )
    return card


def _add_clustering(
    card: Scorecard, rows: Matrix, labels: Ints, metric: Metric, request: EvaluateRequest
) -> Floats:
    """Adds the scores of a clustering, and gives each row's silhouette or NaN."""
    reserve(len(rows) * 64, "Scoring the clusters")
    is_noise, values = labels == NOISE, np.full(len(rows), np.nan)
    card.scores |= dict.fromkeys(("silhouette", "davies_bouldin", "calinski_harabasz", "inertia"))
    card.scores["noise_fraction"] = float(is_noise.mean())
    scored = ~is_noise | (request.noise == "cluster")
    if not scored.any():
        card.notes.append("Every row is noise, so there are no clusters to score.")
        return values
    if not scored.all():
        reserve(rows.nbytes, "Leaving out the noise")
        rows, labels = rows[scored], labels[scored]
        card.notes.append("Noise is left out of the scores, unless `noise` is cluster.")
    labels = renumbered(labels)
    count = int(labels.max()) + 1
    dispersion = Dispersion.of(_as_points(card, rows, metric), labels)
    card.scores["inertia"] = dispersion.inertia
    if not 2 <= count < len(rows):
        card.notes.append(
            "The silhouette, Davies-Bouldin and Calinski-Harabasz scores are undefined, as "
            + ("there is only one cluster." if count == 1 else "each cluster has only one row.")
        )
        return values
    _add_ratios(card, dispersion)
    size = request.sample_size
    values[scored] = sampled_silhouettes(rows, labels, metric, size, request.random_state)
    card.scores["silhouette"] = float(np.nanmean(values))
    card.notes += sampling_notes(len(rows), size)
    return values


def _as_points(card: Scorecard, rows: Matrix, metric: Metric) -> Matrix:
    if metric.name == "haversine":
        card.notes.append("All scores but the silhouette use straight lines in space, in metres.")
        return embed(metric, rows) * EARTH_RADIUS
    if metric.formula.code != metrics.EUCLIDEAN:
        card.notes.append(f"Only the silhouette is {metric.name}; other scores are Euclidean.")
    return rows


def _add_ratios(card: Scorecard, dispersion: Dispersion) -> None:
    card.scores["davies_bouldin"] = dispersion.davies_bouldin()
    card.scores["calinski_harabasz"] = dispersion.calinski_harabasz()
    if card.scores["davies_bouldin"] is None:
        card.notes.append("`davies_bouldin` is undefined, as two clusters have the same mean.")
    if card.scores["calinski_harabasz"] is None:
        card.notes.append("`calinski_harabasz` is undefined, as no cluster has any spread.")


def _add_agreement(card: Scorecard, labels: Ints, target: Column, task: Task) -> None:
    if task == "regression" or (task == "auto" and has_fraction(target)):
        raise InvalidInput(
            "Clusters are compared with classes, but `target` holds amounts. "
            "If each number is a class, send `task`: classification."
        )
    reserve(len(labels) * 64, "Comparing the labels")
    classes = to_target(target, "classification").values.astype(np.int64)
    card.scores |= agreement(labels + 1, classes)


def _clusters(column: Column) -> Ints:
    found = to_target(column, "classification", "labels")
    names = enumerate(found.classes or ())
    numbers = np.array([NOISE if name in (NOISE, str(NOISE)) else code for code, name in names])
    return numbers[found.values.astype(np.int64)]


def _has_only(table: Table, roles: Mapping[str, Column | str | None]) -> bool:
    """Tells whether the table holds no number beside the columns that these fields name."""
    named = {table.require(name, role) for role, name in roles.items() if isinstance(name, str)}
    return len(named) == 2 and table.slots.keys() <= named
