"""Makes each model once: a fit or an update whose result is stored is not run again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from nearkin.errors import NearkinError, NotFound, StoreFull
from nearkin.models.stored import StoredModel
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.tasks import current_task, stage
from nearkin.store import Damaged, Store
from nearkin.store.models import load_model, save_model

_NOT_KEPT = "The store is full, so the model was not kept."


class NewModel(NamedTuple):
    """A model that has just been made, and the step that stores what belongs to it."""

    stored: StoredModel
    on_saved: Callable[[str], None] = lambda model_id: None


def find_or_make(
    store: Store,
    model_id: str | None,
    make: Callable[[], NewModel],
    is_complete: Callable[[StoredModel], bool] = lambda found: True,
    store_if_room: bool = False,
) -> tuple[StoredModel, bool]:
    """Gives the model with this id, and whether it was in the store. With no id, none is kept.

    A damaged or incomplete one is made again. `store_if_room` turns a full store into a note.
    """
    if model_id is None:
        return make().stored, False
    made = current_task().made  # work that gave way may find its own model
    with one_at_a_time((store, model_id)):
        try:
            found = load_model(store, model_id)
        except (NotFound, Damaged):
            found = None
        if found and is_complete(found):
            return found, model_id not in made
        stored, on_saved = make()
        if found:
            stored = replace(stored, details={**found.details, **stored.details})
        try:
            save_model(store, stored)
        except StoreFull:
            if not store_if_room:
                raise
            return replace(stored, model_id=None, notes=(*stored.notes, _NOT_KEPT)), False
        with stage(0.95, 1.0):
            try:
                on_saved(model_id)
            except BaseException:
                if not found:  # no new model is left without its pages
                    with suppress(NearkinError):
                        store.models.delete(model_id)
                raise
            made.add(model_id)
    return stored, False
