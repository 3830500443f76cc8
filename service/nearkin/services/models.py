"""Stored models by the names that callers use: an id, an alias, or an algorithm's example."""

from collections.abc import Collection
from contextlib import suppress

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.errors import Conflict, InvalidInput, NotFound
from nearkin.execution.dispatch import backend_for
from nearkin.execution.paged import Rows, training_results
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.training import roles_of
from nearkin.services.fit import obtain
from nearkin.services.requests import fit_request
from nearkin.store import Store
from nearkin.store.models import load_model

_EXAMPLES = {f"example-{name}": algorithm for name, algorithm in ALGORITHMS.items()}


def resolve(store: Store, name: str) -> str:
    """Gives the id behind a name. An example, such as `example-kmeans`, is fitted when named."""
    model_id = store.aliases.resolve(name)
    if (algorithm := _EXAMPLES.get(model_id)) is None:
        return model_id
    request = fit_request(algorithm).model_validate(algorithm.example)
    backend = backend_for(store, request.data, roles_of(request))
    return obtain(store, algorithm, request, backend)[0].model_id or name


def named_model(store: Store, name: str) -> StoredModel:
    """Loads the model that a name stands for."""
    return load_model(store, resolve(store, name))


def id_column_of(store: Store, name: str) -> str | None:
    """Names the column that holds a model's ids. Read as numbers, +44 and 1.10 would match none."""
    with suppress(NotFound, Conflict):  # the work itself will say so
        return named_model(store, name).preparation.roles.get("ids")
    return None


def peek_model(store: Store, name: str) -> StoredModel | None:
    """Gives the model if it is at hand, without waiting for the store."""
    peek = store.models.peek
    found: StoredModel | None = peek(name) or peek(store.aliases.peek(name))
    return found


def labels_of(store: Store, stored: StoredModel, flags: Collection[str]) -> Rows:
    """Gives the stored results of the training rows. `flags` ask for the optional ones."""
    algorithm = stored.algorithm
    if not algorithm.fit_outputs:
        raise InvalidInput(
            f"A {algorithm.name} model has no clusters, and so no labels.", code="no_labels"
        )
    if unknown := set(flags) - {output.flag for output in algorithm.fit_outputs}:
        raise InvalidInput(f"A {algorithm.name} model takes no `{min(unknown)}`.")
    shown = [o.name for o in algorithm.fit_outputs if o.by_default or o.flag in ("", *flags)]
    return training_results(store, stored).select({"ids", *shown})
