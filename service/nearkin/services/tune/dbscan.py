"""Tunes DBSCAN's `eps`, and gives the k-distance curve."""

import math
from typing import Any

import numpy as np

from nearkin.algorithms import dbscan
from nearkin.base.contract import Shape, Training
from nearkin.errors import InvalidInput
from nearkin.execution.local import reserve_fit
from nearkin.messages import counted
from nearkin.preprocessing.training import params_of, prepare_table, training_of
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import stage
from nearkin.search.index import Index
from nearkin.selection.eps import choose_eps, core_distances
from nearkin.services.tune.common import Tuned, best_of, fields_of
from nearkin.store import Store
from nearkin.store.datasets import table_of

_CURVE_ROWS, _CURVE_POINTS = 20_000, 1000
_DbscanFields: Any = fields_of(dbscan.Params, "eps")


class DbscanTuneRequest(_DbscanFields):  # type: ignore[misc]
    """The fields of a DBSCAN fit, without `eps`."""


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
        **best_of(request, prepared, eps=eps, min_samples=params.min_samples),
        "n_clusters": int(found.labels.max()) + 1,
        "noise_fraction": found.details["n_noise"] / rows,
        "curve": curve,
        "notes": [*prepared.notes, *notes, *found.notes],
    }
    unit = "metres" if params.metric == "haversine" else params.metric
    scaled = "" if prepared.preparation.scale == "none" else ", scaled"
    return Tuned(reply, f"Distance that holds {params.min_samples} rows ({unit}{scaled})")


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
