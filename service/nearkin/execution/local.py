"""The backend that works in this process, on a table that it holds whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin.base.annotations import FieldRole, fields_with
from nearkin.base.clustering import ClusterFit
from nearkin.base.contract import Algorithm, Fit, Params, Shape
from nearkin.execution.backend import Fitted, TrainingSet, Work
from nearkin.models.partitions import Partition
from nearkin.models.places import places_of
from nearkin.models.previous import Previous
from nearkin.models.reply_size import check_reply
from nearkin.models.results import RowResults, columns_of
from nearkin.models.stored import Clusters, StoredModel, array_bytes
from nearkin.preprocessing.earlier import EarlierScaling
from nearkin.preprocessing.fields import PreparationFields
from nearkin.preprocessing.learning import fields_digest
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.preprocessing.reasons import odd_rows
from nearkin.preprocessing.roles import Roles, roles_digest
from nearkin.preprocessing.training import prepare_table, settings_of, training_of
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import stage
from nearkin.selection.learning.learner import tune
from nearkin.store import Store
from nearkin.tables.table import Table

_COLUMN_BYTES = 1024  # the Python objects for one column, as it is prepared, stored and shown


@dataclass
class LocalBackend:
    """Implements `Backend` with the table as its one partition."""

    store: Store
    table: Table
    roles: Roles
    _prepared: Prepared | None = field(default=None, init=False)  # by the last fit

    def header(self) -> Table:
        """Gives the table itself."""
        return self.table

    def require_storage(self) -> None:
        """Refuses nothing: local results always go straight into the reply."""

    def digest(self, fields: PreparationFields, params: Params) -> object:
        """Hashes the table, its roles and the fields of its preparation."""
        learns = settings_of(fields, params).learns(self.table)
        return self.table.digest, roles_digest(self.roles), fields_digest(fields, learns)

    @contextmanager
    def training_set(
        self,
        algorithm: Algorithm[Any, Any],
        fields: PreparationFields,
        params: Params,
        will_store: bool,
        earlier: EarlierScaling | None = None,
    ) -> Iterator[TrainingSet]:
        """Prepares the table. An error about a row inside is restated in the caller's rows."""
        reserve(_COLUMN_BYTES * len(self.table.names), "Describing the columns", "Send fewer.")
        self._prepared = prepared = prepare_table(
            self.table, fields, params, earlier, keep_float32=algorithm.takes_float32
        )
        with stage(0.0, 0.0), prepared.restating():
            training, preparation, said = tune(
                training_of(prepared, params), prepared.preparation, params
            )
        prepared.rows, notes = training.rows, (*prepared.notes_for(preparation), *said)
        shape = Shape(*training.rows.shape)
        with scratch():
            reserve_fit(algorithm, shape, params)  # so that a refusal comes before any choosing

        def fit(resolved: Params, previous: Previous | None) -> Fitted:
            with scratch() as keep:
                reserve_fit(algorithm, shape, resolved)
                found = algorithm.fit(training, resolved)
                keep(array_bytes(found))  # the rest makes room for the reply
            found, clusters = _worded(algorithm, found, prepared), None
            if isinstance(found, ClusterFit):
                found = _carried_over(algorithm, found, prepared, previous) if previous else found
                clusters = Clusters.of(found)
            return Fitted(found, clusters, results_of(algorithm, found, prepared))

        with prepared.restating():
            yield TrainingSet(preparation, training, shape.rows, notes, fit)

    def prepared(self, preparation: Preparation) -> Prepared:
        """Gives the rows that were just fitted, or else prepares the table."""
        fitted = self._prepared
        if fitted and fitted.preparation is preparation and fitted.rows.dtype == np.float64:
            return fitted
        return preparation.apply(self.table, self.roles)

    def map(self, work: Work, stored: StoredModel, row_bytes: int, key: list[Any]) -> RowResults:
        """Runs `work` on the table."""
        check_reply(len(self.table) * row_bytes)
        with scratch():
            reserve(len(self.table) * row_bytes // 3, "The results")  # as arrays, not yet as text
            return work(self.store, stored, Partition(self.roles), self.table)


def reserve_fit(algorithm: Algorithm[Any, Any], shape: Shape, params: Params) -> None:
    """Reserves the memory of a fit, or refuses it with advice on a leaner way."""
    what = f"Fitting {algorithm.name} to {shape.rows:,} rows of {shape.columns:,} columns"
    advice = f"Try {algorithm.leaner.removesuffix('.')}." if algorithm.leaner else "Use fewer rows."
    reserve(algorithm.memory(shape, params), what, advice)


def _carried_over(
    algorithm: Algorithm[Any, Any], found: ClusterFit[Any], prepared: Prepared, previous: Previous
) -> ClusterFit[Any]:
    """Gives the fit with the numbers of the previous model's clusters."""
    sizes, rows = Clusters.of(found).sizes, RowResults(prepared.row_map, prepared.ids)
    overlaps = previous.compare(prepared.rows, found.labels, rows, len(sizes))
    return previous.carry_over(found, algorithm.report, sizes, overlaps)


def _worded(algorithm: Algorithm[Any, Any], fit: Fit[Any], prepared: Prepared) -> Fit[Any]:
    """Gives the fit with the oddest rows of its report in the caller's terms."""
    names = fields_with(algorithm.report, FieldRole.ODDEST)
    worded = {name: odd_rows(prepared, fit.details[name]) for name in names}
    return replace(fit, details={**fit.details, **worded})


def results_of(algorithm: Algorithm[Any, Any], fit: Fit[Any], prepared: Prepared) -> RowResults:
    """Makes the table of what a fit found about each of the prepared rows."""
    columns = columns_of(algorithm.fit_outputs, fit.row_outputs())
    columns += places_of(prepared) if isinstance(fit, ClusterFit) else ()
    id_name, attributes = prepared.preparation.id_name, prepared.attributes()
    return RowResults(prepared.row_map, prepared.ids, id_name, columns, inputs=attributes)
