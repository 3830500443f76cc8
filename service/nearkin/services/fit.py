"""The one way in which every model is fitted, on any backend."""

from typing import Any, NamedTuple

from pydantic import BaseModel

from nearkin.algorithms.size_limits.limits import SizeFields
from nearkin.base.clustering import LABELS, ClusterFit
from nearkin.base.contract import Algorithm, Layout, Output, Params
from nearkin.base.neighbours import NeighbourModel
from nearkin.errors import Conflict, NotFound
from nearkin.execution.backend import Backend, Fitted, TrainingSet
from nearkin.execution.dispatch import backend_to_fit
from nearkin.execution.paged import Rows, training_results
from nearkin.messages import Note
from nearkin.models import sample
from nearkin.models.description import describe, requested_details
from nearkin.models.partitions import Partition
from nearkin.models.previous import Previous
from nearkin.models.reply_size import row_bytes
from nearkin.models.results import RowResults, columns_of
from nearkin.models.stored import StoredModel, digest_of, id_of
from nearkin.preprocessing.training import params_of, points_of, roles_of, scaled, stated_metric
from nearkin.runtime.tasks import stage
from nearkin.services.caching import NewModel, find_or_make
from nearkin.services.previous import (
    as_previous,
    carried_on,
    earlier_scaling,
    previous_model,
    with_defaults,
)
from nearkin.services.profile import Profiled, profile_fit
from nearkin.services.replies import RowReply, kept_columns
from nearkin.services.requests import FitRequest, ProfileFields
from nearkin.store import Store
from nearkin.tables.table import Table


class FitOutcome(NamedTuple):
    """The reply to a fit, and what a map or a report needs beside it."""

    reply: RowReply
    stored: StoredModel
    profiled: Profiled | None  # with `return_profile`


def fit(store: Store, algorithm: Algorithm[Any, Any], request: FitRequest) -> FitOutcome:
    """Fits a model, or finds the same fit in the store, and builds the reply."""
    keep, roles = getattr(request, "keep", None), roles_of(request)
    limited = isinstance(request, SizeFields) and request.is_limited
    profiles = isinstance(request, ProfileFields) and request.return_profile
    with (
        stage(0.0, 0.9 if profiles else 1.0),
        backend_to_fit(store, algorithm, request.data, roles, limited) as backend,
    ):
        if keep:
            backend.header().expand(keep, "keep")
        if not request.store and _shown(algorithm, request):
            backend.require_storage()
        stored, cached = obtain(store, algorithm, request, backend)
        with stage(0.95, 1.0):
            rows = training_reply(store, stored, request, backend)
    reply = RowReply(describe(stored, request) | {"cached": cached}, rows, keep)
    if not profiles:
        return FitOutcome(reply, stored, None)
    profiled = profile_fit(store, stored, backend.prepared(stored.preparation), roles)
    return FitOutcome(reply, stored, profiled)


def obtain(
    store: Store,
    algorithm: Algorithm[Any, Any],
    request: FitRequest,
    backend: Backend,
    *,
    store_if_room: bool = False,
) -> tuple[StoredModel, bool]:
    """Gives the model that a request describes, and whether it was in the store already."""
    if old := previous_model(store, request):
        request = with_defaults(request, algorithm, old)
    params, model_id = params_of(request, algorithm.params), None
    if request.store:
        inputs = backend.digest(request, params)
        model_id = id_of(algorithm.name, algorithm.revision, _lasting(params, old), inputs)

    def make() -> NewModel:
        earlier = earlier_scaling(old, params) if old else None
        with backend.training_set(algorithm, request, params, request.store, earlier) as data:
            previous = as_previous(store, old, data.preparation) if old else None
            return _train(algorithm, params, data, model_id, previous)

    def is_complete(found: StoredModel) -> bool:
        try:
            training_results(store, found)
        except (NotFound, Conflict):
            return False
        return found.details.keys() >= requested_details(algorithm.report, request)

    stored, cached = find_or_make(store, model_id, make, is_complete, store_if_room)
    if cached and stated_metric(params) is None:  # its id is that of a fit with the default stated
        stored.preparation.features.require_metric()
    return stored, cached


def training_reply(
    store: Store, stored: StoredModel, request: Any, backend: Backend
) -> Rows | None:
    """Gives the results for the training rows that a fit or an update asks for, if any."""
    if not (shown := _shown(stored.algorithm, request)):
        return None
    keep, missing, rows = request.keep, request.missing, training_results(store, stored)
    known = {column.name for column in rows.slice(0, 0).columns}
    predicted = [output for output in shown if output.name not in known]

    def with_more(store: Store, stored: StoredModel, part: Partition, table: Table) -> RowResults:
        """Adds input columns, and outputs that only a prediction gives, to the stored results."""
        results = training_results(store, stored).slice(part.start, part.start + len(table))
        if predicted:
            queries = stored.preparation.apply(table, part.roles, missing).rows
            options = {**stored.params, **{output.flag: True for output in predicted}}
            outputs = dict(stored.algorithm.predict_outputs(stored.model, queries, options))
            outputs |= {column.name: column.values for column in results.columns}
            results = results._replace(columns=columns_of(stored.algorithm.fit_outputs, outputs))
        return results._replace(inputs=kept_columns(table, keep))

    if predicted or keep:
        size = row_bytes(Layout(dict.fromkeys(predicted, 1)))
        rows = backend.map(with_more, stored, size, [[output.name for output in predicted], keep])
    with_ids = any(output.by_default for output in shown)
    return rows.select({output.name for output in shown} | ({"ids"} if with_ids else set()))


def _shown(algorithm: Algorithm[Any, Any], request: BaseModel) -> list[Output]:
    """Lists the per-row outputs that the reply to this fit or update has."""
    return [o for o in algorithm.fit_outputs if not o.flag or getattr(request, o.flag)]


def _train(
    algorithm: Algorithm[Any, Any],
    asked: Params,
    data: TrainingSet,
    model_id: str | None,
    previous: Previous | None,
) -> NewModel:
    """Fits the model, and puts it together with all that is stored beside it."""
    params, warnings = scaled(asked, data.preparation)
    params, notes, fitted = _run(algorithm, params, data, previous)
    found, training = fitted.fit, data.training
    labels = found.row_outputs().get(LABELS.name)
    shown = training.rows if training.values is None else training.values
    holds_labels = model_id and fitted.clusters and isinstance(fitted.training_rows, RowResults)
    holds_shown = isinstance(found.model, NeighbourModel) and found.model.rows is shown
    drawn = sample.draw(shown, labels, training.target) if model_id and not holds_shown else None
    lasting = _lasting(params, previous.stored if previous else None)
    stored = StoredModel(
        model_id=model_id,
        algorithm_name=algorithm.name,
        params={**lasting, **points_of(asked), **found.chosen},
        preparation=data.preparation,
        metric=training.metric,
        model=found.model,
        n_samples=data.n_samples,
        notes=(*data.notes, *warnings, *notes, *found.notes),
        details=dict(found.details),
        clusters=fitted.clusters,
        training_rows=fitted.training_rows,
        sample=drawn,
        numbering=found.numbering if isinstance(found, ClusterFit) else None,
        rows_digest=digest_of(training.rows) if holds_labels else None,
    )
    return NewModel(stored, fitted.on_saved)


def _run(
    algorithm: Algorithm[Any, Any], asked: Params, data: TrainingSet, previous: Previous | None
) -> tuple[Params, tuple[Note, ...], Fitted]:
    """Chooses values for `auto`, and fits with them."""
    with stage(0.0, 0.05):
        params, notes = algorithm.resolve(data.training, asked)
    if params is not asked and (sampled := len(data.training.rows)) < data.n_samples:
        notes = (*notes, f"`auto` chose from a sample of {sampled:,} rows.")
    with stage(0.05, 0.95):
        started = params
        if previous:
            started, said = carried_on(algorithm, params, data.training, previous)
            notes += said
        return params, notes, data.fit(started, previous)


def _lasting(params: Params, previous: StoredModel | None) -> dict[str, Any]:
    """Gives the parameters that make the model, without those that shape one reply."""
    own = {k: v for k, v in params.model_dump().items() if not k.startswith("return_")}
    return own | {"previous": previous.model_id} if previous else own
