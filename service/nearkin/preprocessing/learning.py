"""Learns a preparation from training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.arrays import AnyMatrix, Ints, Matrix, widened
from nearkin.base.contract import Shape
from nearkin.base.correlations import can_correlate
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.messages import Note, listing, quote
from nearkin.preprocessing.attributes import learn_attributes
from nearkin.preprocessing.auto_scale import FindExtreme, choose_scale
from nearkin.preprocessing.column_types import Survey
from nearkin.preprocessing.diagnostics import distance_shares, dominance_notes, matrix_notes
from nearkin.preprocessing.encoders import count_values
from nearkin.preprocessing.feature_choice import choose_features
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import FitSettings, PreparationFields
from nearkin.preprocessing.imputation import Imputer
from nearkin.preprocessing.missing import (
    Blanks,
    blanks_among,
    encode_remaining,
    missing_for,
    no_rows_left,
)
from nearkin.preprocessing.outlier_scaling import with_rarity_weights, without_far_values
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.preprocessing.roles import Roles, lookalike_notes, named_roles, role_columns, split_ids
from nearkin.preprocessing.scaling import learn_scaling
from nearkin.runtime.memory import reserve
from nearkin.tables.statistics import Statistics, medians
from nearkin.tables.table import Table, fold

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**16, 64
_EMBEDDING_COLUMNS = 64  # at the least
_REVISION = 2  # raise it when the same table and fields are prepared in another way


@dataclass(eq=False, kw_only=True)
class PreparedTraining(Prepared):
    """Training rows, from some of which a preparation can be learnt again."""

    settings: FitSettings
    scale_notes: tuple[Note, ...]  # those of `notes` that a learnt distance makes untrue

    def notes_for(self, preparation: Preparation) -> tuple[Note, ...]:
        """Gives the notes that hold for a preparation which was made from this one."""
        untrue = self.scale_notes if preparation.splines else ()
        return tuple(note for note in self.notes if note not in untrue)

    def fold(self, train: Ints, test: Ints) -> tuple[Matrix, Matrix]:
        """Gives two subsets of `rows`, prepared by what is learnt from the first alone."""
        whole, (matrix, blanks) = self.preparation, self._encoded
        may_scale = self.table.has_own_units and self.settings.fields.scale == "auto"
        if not (blanks or whole.scaling or may_scale):
            return self.rows.take(train, axis=0), self.rows.take(test, axis=0)
        seen = matrix.take(train, axis=0)
        statistics = _statistics(seen, self.settings)
        learnt, _ = learn_preparation(
            whole.features, self.table, self.settings, {}, statistics, seen, len(seen)
        )

        def finished(rows: AnyMatrix, subset: Ints) -> Matrix:
            own = {name: flags[subset] for name, flags in blanks.items()}
            return learnt.finish(rows, own, learnt.missing, self.table)

        return finished(seen, train), finished(matrix.take(test, axis=0), test)

    @lazy
    def _encoded(self) -> tuple[AnyMatrix, Blanks]:
        features, kept = self.preparation.features, self.row_map.rows
        matrix, blanks, _ = features.encode(self.table, features.sources)
        return (matrix, blanks) if kept is None else (matrix[kept], blanks_among(blanks, kept))


def prepare(
    table: Table, settings: FitSettings, roles: Roles, *, keep_float32: bool = False
) -> PreparedTraining:
    """Learns a preparation from a table that this process holds, and applies it to that table."""
    named = named_roles(table, roles)
    ids, roles = split_ids(roles)
    features, notes = choose_features(
        Survey(table), settings, named, lambda names: [count_values(table.column(n)) for n in names]
    )
    missing = missing_for(table, settings.fields.missing)
    rows, blanks, row_map, columns, said = encode_remaining(
        features, table, features.sources, roles, missing
    )
    if not len(rows):
        raise no_rows_left()
    slots = features.slots(table, features.sources) if row_map.rows is None else None
    known = None if slots is None else table.statistics.take(slots)
    statistics = _statistics(rows, settings, known)

    def find_extreme(column: int) -> str:
        row = np.nanargmax(np.abs(widened(rows[:, column]) - statistics.mean[column]))
        return table.locate(int(row_map.renumber(np.array(row))))

    preparation, chosen = learn_preparation(
        features, table, settings, named, statistics, rows, len(rows), find_extreme
    )
    values = None
    if settings.learns(table, has_embedding(features, statistics)):
        values = preparation.values(rows, missing)
        if values is rows and rows is not table.numbers:  # they are about to be scaled in place
            reserve(rows.nbytes, "Preparing the rows")
            values = values.copy()
    notes += matrix_notes(rows)
    finished = preparation.finish(rows, blanks, missing, table, keep_float32)
    imputes = settings.rescales and missing == "auto" and preparation.scale != "none"
    if imputes and can_correlate(Shape(*rows.shape)):
        preparation = replace(preparation, imputer=(imputer := Imputer.learn(finished)))
        imputer.fill(finished, blanks, features)
    said += preparation.fill_notes(blanks, missing)
    return PreparedTraining(
        preparation,
        table,
        notes=(*said, *notes, *chosen, *lookalike_notes(columns)),
        rows=finished,
        row_map=row_map,
        ids=role_columns(table, {"ids": ids}).get("ids"),
        roles=columns,
        values=values,
        settings=settings,
        scale_notes=tuple(chosen),
    )


def learn_preparation(
    features: Features,
    table: Table,
    settings: FitSettings,
    roles: Mapping[str, str],
    statistics: Statistics,
    rows: AnyMatrix,
    total: int,
    find_extreme: FindExtreme = lambda column: "",
) -> tuple[Preparation, list[Note]]:
    """Learns the fills, the scale and the weights of `total` encoded rows, which may have blanks.

    `statistics` are of all of them, while `rows` and `table` need only be samples.
    """
    if not statistics.count.all():
        name = features.names[statistics.count.argmin()]
        raise InvalidInput(f"Column {quote(name)} has no values. Leave it out.")
    fields, missing = settings.fields, missing_for(table, settings.fields.missing)
    middles = statistics.mean, statistics.median, statistics.exact_median
    unscaled = Preparation(features, "none", None, missing, *middles, roles)
    if settings.rescales:
        statistics = without_far_values(features, statistics, rows)
    size = max(_SAMPLE_ROWS, _SAMPLE_CELLS // rows.shape[1])
    reserve(32 * min(size, len(rows)) * rows.shape[1], "Choosing the scale")
    if len(rows) > size:
        rows = rows.take(np.random.default_rng(0).integers(len(rows), size=size), axis=0)
    sample = widened(rows)
    if (statistics.count < total).any():
        # As in a scikit-learn pipeline, the scale is that of the rows once they are filled in.
        fills = unscaled.fills(missing)
        sample = np.where(np.isnan(sample), fills, sample)
        statistics = statistics.filled(total, fills)
    scale, notes = fields.scale, list[Note]()
    if scale == "auto" and settings.earlier:
        scale = settings.earlier.preparation.scale
    elif scale == "auto":
        scale = "none"
        if table.has_own_units or settings.rescales:
            scale, notes = choose_scale(features, statistics, sample, settings, find_extreme)
    weights = _weights(features, fields.named_weights)
    scaling = learn_scaling(features, statistics, sample, scale, settings, weights)
    if scaling and settings.earlier:
        scaling = settings.earlier.steadied(scaling, unscaled, sample)
    if scaling and settings.for_outliers:
        scaling = with_rarity_weights(scaling, features, statistics)
    sample = scaling.apply(sample, np.empty_like(sample)) if scaling else sample
    shares = distance_shares(features, sample, settings.metric, settings.power)
    if (fields.scale, scale) == ("auto", "none") and not weights and settings.is_scalable:
        notes += dominance_notes(features, shares)
    learnt = replace(
        unscaled,
        scale=scale,
        scaling=scaling,
        weights=weights,
        shares=shares,
        na_values=table.na_values,
        choices=fields.choices(),
        attributes=learn_attributes(table, fields),
    )
    return learnt, notes


def has_embedding(features: Features, statistics: Statistics) -> bool:
    """Tells whether a vector counts, or the rows are vectors of length 1, saved in many columns."""
    if len(features.names) < _EMBEDDING_COLUMNS or not features.of_type("number").all():
        return bool(features.of_type("vector").any())
    if max(statistics.high.max(), -statistics.low.min()) >= 1:
        return False  # such as a category saved as columns of 0 and 1, whose rows have length 1 too
    mean_squared_length = np.square([statistics.mean, statistics.deviation]).sum()
    return bool(abs(mean_squared_length - 1) < 0.01)


def fields_digest(fields: PreparationFields, learns: bool) -> list[Any]:
    """Gives all that a model's id takes from the fields of its preparation."""
    digest = [_REVISION, fields.choices(), fields.scale, fields.missing]
    if learns or fields.feature_weights == "auto":  # a stated default is then not learnt
        digest.append(sorted(fields.model_fields_set & {"n_neighbors", "weights"}))
    return digest


def _statistics(
    rows: AnyMatrix, settings: FitSettings, known: Statistics | None = None
) -> Statistics:
    statistics = known or Statistics.of(rows)
    if settings.fields.missing == "median" and not statistics.exact_median:
        reserve(rows.nbytes, "Finding the medians")
        return replace(statistics, median=medians(rows), exact_median=True)
    return statistics


def _weights(features: Features, sent: Mapping[str, float]) -> dict[str, float]:
    """Gives `feature_weights` by the names of the blocks. One of 0 has left its column out."""
    folded = {fold(name): name for name in features.columns} if sent else {}
    weights = {}
    for name, weight in sent.items():
        if weight:
            if (own := name if name in features.blocks else folded.get(fold(name))) is None:
                raise InvalidInput(
                    f"`feature_weights` names {quote(name)}, but the columns that count are "
                    f"{listing(features.columns)}. `include` adds others.",
                    code="unknown_column",
                )
            weights[own] = weight
    return weights
