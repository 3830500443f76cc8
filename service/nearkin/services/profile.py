"""Profiles a clustering: on the rows of its fit, or on any table that it can label."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nearkin.arrays import Ints
from nearkin.base.clustering import LABELS
from nearkin.errors import InvalidInput
from nearkin.execution.paged import training_results
from nearkin.messages import Note
from nearkin.models import sample
from nearkin.models.results import RowResults, Values
from nearkin.models.stored import PagedRows, StoredModel
from nearkin.preprocessing.fields import ColumnField, Missing, TableField
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.roles import Roles, named_roles
from nearkin.preprocessing.training import roles_of
from nearkin.profiles.contrast import Trait
from nearkin.profiles.profile import ClusterProfile, Profile, profile_of
from nearkin.runtime.memory import reserve, scratch
from nearkin.services.predict import prepare_query
from nearkin.store import Store
from nearkin.store.datasets import table_of

_CSV_FIGURES = 100
_AS_BEFORE = "By default, the column that the fit named."
_PREDICTED_NOTE = "These are not the rows of the fit, so each has the cluster that is predicted."


class ProfileRequest(BaseModel):
    """The rows by which a model's clusters are described."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    data: TableField = Field(
        description="The training rows or new ones, with the features and any other columns."
    )
    ids: ColumnField | None = Field(None, description=f"Your own row names. {_AS_BEFORE}")
    sample_weight: ColumnField | None = Field(None, description=f"Rows' weights. {_AS_BEFORE}")
    missing: Missing | None = Field(None, description="As at the fit, unless it is sent again.")


class Profiled(NamedTuple):
    """A profile, and the rows and the model that it is of."""

    stored: StoredModel
    prepared: Prepared
    labels: Ints
    is_training: bool
    profile: Profile
    notes: tuple[Note, ...]  # on these rows and their profile, without those of the fit

    def as_json(self) -> list[dict[str, Any]]:
        """Gives the `profile` of a JSON reply."""
        return [_record(cluster) for cluster in self.profile.clusters]

    def as_csv(self) -> list[tuple[str, Values]]:
        """Gives headed columns with a line for each cluster, and each figure beside its overall."""
        clusters = self.profile.clusters
        own: dict[str, list[Any]] = {
            "cluster": [each.cluster for each in clusters],
            "size": [each.size for each in clusters],
            "share": [each.share for each in clusters],
            "weight": [each.weight for each in clusters],
            "name": [each.name for each in clusters],
            "summary": [each.summary for each in clusters],
            "distinguishing": ["; ".join(t.column for t in c.distinguishing) for c in clusters],
            "words": ["; ".join(w for t in c.distinguishing for w in t.words) for c in clusters],
            "latitude": [each.place and each.place.latitude for each in clusters],
            "longitude": [each.place and each.place.longitude for each in clusters],
            "radius": [each.place and each.place.radius for each in clusters],
            "typical_ids": ["; ".join(map(str, each.typical_ids)) for each in clusters],
        }
        for name in ("weight", "words", "latitude", "longitude", "radius"):
            if all(value in (None, "") for value in own[name]):
                del own[name]
        columns: list[tuple[str, Values]] = list(own.items())
        for heading, values, _, _ in self.profile.comparisons(_CSV_FIGURES, False):
            heading = f"input_{heading}" if heading in own else heading
            columns += [(heading, values[:-1]), (f"{heading} overall", values[-1:] * len(clusters))]
        return columns


def profile_fit(store: Store, stored: StoredModel, request: Any) -> Profiled:
    """Profiles the clusters that a fit has found in the request's table."""
    roles = roles_of(request)
    prepared = prepare_query(stored, table_of(store, request.data), roles, None)
    if isinstance(stored.training_rows, PagedRows) and stored.model_id is None:
        labels = _predicted(stored, prepared)  # Dask keeps no labels of an unstored model
    else:
        results = training_results(store, stored).select({LABELS.name})
        labels = _labels(results.slice(0, results.total))
    profile = _profile(stored, prepared, labels, roles)
    return Profiled(stored, prepared, labels, True, profile, profile.notes)


def profile_table(store: Store, stored: StoredModel, request: ProfileRequest) -> Profiled:
    """Profiles a stored model's clusters in a table: by the fit's labels, if it is the fit's."""
    if stored.clusters is None:
        raise InvalidInput(
            f"A {stored.algorithm_name} model has no clusters to profile.", code="no_labels"
        )
    table, roles = table_of(store, request.data), dict(roles_of(request))
    if "sample_weight" not in roles and (name := stored.preparation.roles.get("sample_weight")):
        roles["sample_weight"] = stored.preparation.features.counterpart(table, name)
    prepared = prepare_query(stored, table, roles, request.missing)
    if not len(prepared.rows):
        raise InvalidInput("Every row has a blank cell, so none is left.", code="missing_values")
    is_training = _are_training_rows(stored, prepared)
    labels = _labels(stored.local_rows) if is_training else _predicted(stored, prepared)
    profile = _profile(stored, prepared, labels, roles)
    is_new = not (is_training or isinstance(stored.training_rows, PagedRows))
    notes = (*([_PREDICTED_NOTE] if is_new else []), *prepared.notes, *profile.notes)
    return Profiled(stored, prepared, labels, is_training, profile, notes)


def _profile(stored: StoredModel, prepared: Prepared, labels: Ints, roles: Roles) -> Profile:
    table, preparation = prepared.table, stored.preparation
    named = named_roles(table, roles)
    if "ids" not in roles and "ids" in preparation.roles:
        named["ids"] = preparation.features.counterpart(table, preparation.roles["ids"]) or ""
    return profile_of(prepared, labels, stored.metric, named)


def _are_training_rows(stored: StoredModel, prepared: Prepared) -> bool:
    """Tells whether these rows give the model's own sample again, whatever their other columns.

    A prediction would undo what only a fit can do, such as keeping to size limits.
    """
    results, kept = stored.local_rows, stored.sample
    if kept is None or results.total != prepared.row_map.total:
        return False
    if len(labels := _labels(results)) != len(prepared.rows):
        return False
    with scratch():
        reserve(4 * kept.rows.nbytes + 24 * len(labels), "The profile")
        drawn = sample.draw(prepared.rows, labels, None).rows
        return drawn.shape == kept.rows.shape and np.allclose(drawn, kept.rows, 1e-12, 0)


def _labels(results: RowResults) -> Ints:
    labels = next(column.values for column in results.columns if column.name == LABELS.name)
    return labels.astype(np.int64, copy=False)  # a Dask fit keeps them narrower


def _predicted(stored: StoredModel, prepared: Prepared) -> Ints:
    with prepared.restating():
        outputs = stored.algorithm.predict_outputs(stored.model, prepared.rows, stored.params)
    return outputs["predictions"]


def _record(cluster: ClusterProfile) -> dict[str, Any]:
    record = cluster._asdict() | {
        "distinguishing": list(map(_trait_record, cluster.distinguishing)),
        "place": cluster.place and cluster.place._asdict(),
        "examples": cluster.examples or None,
    }
    return {name: value for name, value in record.items() if value is not None}


def _trait_record(trait: Trait) -> dict[str, Any]:
    record = {"column": trait.column, "kind": trait.kind}
    record |= {"category": trait.category} if trait.category else {}
    words = {"words": trait.words} if trait.words else {}
    figures = {"value": trait.value, "overall": trait.overall, "effect": round(trait.effect, 4)}
    return {**record, **words, **figures, "text": trait.text()}
