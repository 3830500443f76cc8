"""Profiles a clustering: on the rows of its fit, or on any table that it can label."""

from typing import NamedTuple

from pydantic import Field

from nearkin.arrays import Ints
from nearkin.base.clustering import LABELS
from nearkin.execution.paged import training_results
from nearkin.messages import Note, quote
from nearkin.models.stored import PagedRows, StoredModel, digest_of
from nearkin.preprocessing.fields import TableField
from nearkin.preprocessing.missing import require_rows
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.roles import Roles, named_roles
from nearkin.preprocessing.training import roles_of
from nearkin.profiles.profile import Profile, profile_of
from nearkin.services.predict import prepare_query
from nearkin.services.requests import BatchFields
from nearkin.store import Store
from nearkin.store.datasets import table_of

_PREDICTED_NOTE = "These are not the rows of the fit, so each has the cluster that is predicted."


class ProfileRequest(BatchFields):
    """The rows by which a model's clusters are described."""

    data: TableField = Field(
        description="The training rows or new ones, with the features and any other columns."
    )


class Profiled(NamedTuple):
    """A profile, and the rows and the model that it is of."""

    stored: StoredModel
    prepared: Prepared
    labels: Ints
    is_training: bool
    profile: Profile
    notes: tuple[Note, ...]  # on these rows and their profile, without those of the fit


def profile_fit(store: Store, stored: StoredModel, prepared: Prepared, roles: Roles) -> Profiled:
    """Profiles the clusters that a fit has found in its own rows."""
    if isinstance(stored.training_rows, PagedRows) and stored.model_id is None:
        labels = _predicted(stored, prepared)  # Dask keeps no labels of an unstored model
    else:
        results = training_results(store, stored).select({LABELS.name})
        labels = results.slice(0, results.total).labels()
    profile = _profile(stored, prepared, labels, roles)
    return Profiled(stored, prepared, labels, True, profile, profile.notes)


def profile_table(store: Store, stored: StoredModel, request: ProfileRequest) -> Profiled:
    """Profiles a stored model's clusters in a table: by the fit's labels, if it is the fit's."""
    stored.require_clusters("to profile")
    table, roles = table_of(store, request.data), dict(roles_of(request))
    notes: list[Note] = []
    if "sample_weight" not in roles and (name := stored.preparation.roles.get("sample_weight")):
        roles["sample_weight"] = stored.preparation.features.counterpart(table, name)
        if roles["sample_weight"] is None:
            notes.append(f"These rows lack the fit's weights, {quote(name)}, so each counts as 1.")
    prepared = prepare_query(stored, table, roles, request.missing)
    require_rows(len(prepared.rows))
    # A prediction would undo what only a fit can do, such as keeping to size limits.
    is_training = stored.rows_digest == digest_of(prepared.rows)
    labels = stored.local_rows.labels() if is_training else _predicted(stored, prepared)
    profile = _profile(stored, prepared, labels, roles)
    if stored.rows_digest and not is_training:
        notes.insert(0, _PREDICTED_NOTE)
    notes += [*prepared.notes, *profile.notes]
    return Profiled(stored, prepared, labels, is_training, profile, tuple(notes))


def _profile(stored: StoredModel, prepared: Prepared, labels: Ints, roles: Roles) -> Profile:
    table, preparation = prepared.table, stored.preparation
    named = named_roles(table, roles)
    if "ids" not in roles and "ids" in preparation.roles:
        named["ids"] = preparation.features.counterpart(table, preparation.roles["ids"]) or ""
    return profile_of(prepared, labels, stored.metric, named)


def _predicted(stored: StoredModel, prepared: Prepared) -> Ints:
    with prepared.restating():
        return stored.predict_labels(prepared.rows)
