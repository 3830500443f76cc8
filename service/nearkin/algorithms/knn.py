"""k nearest neighbours (Cover and Hart 1967): classification, regression, or neighbours alone."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from nearkin.base import contract
from nearkin.base.contract import Choice, Class, Fit, Target, Training, Tuning
from nearkin.base.neighbours import NeighbourAlgorithm, NeighbourModel, NeighbourParams, check_count
from nearkin.errors import InvalidInput
from nearkin.search.index import index_memory
from nearkin.selection.neighbour_count import choose_neighbours

_NEW_CLASSES = (
    "The new rows bring a class that the model did not learn from, so its vote is no longer "
    "adjusted. Fit again on all the rows to learn it."
)


class Report(contract.Report):
    """Describes what k-NN adds to the reply."""

    classes: list[Class] | None = Field(None, description="The target's classes, sorted.")


def fit(training: Training, params: NeighbourParams) -> Fit[NeighbourModel]:
    """Keeps the rows as they are: all the work is left to the predictions."""
    assert params.n_neighbors != "auto", "resolved before the fit"
    check_count(params.n_neighbors, len(training.rows))
    model = NeighbourModel.of(training, params)
    if training.target is None:
        return Fit(model)
    if training.target.classes is None:
        return Fit(model, chosen={"task": "regression"})
    classes = list(training.target.classes)
    return Fit(model, details={"classes": classes}, chosen={"task": "classification"})


def update(model: NeighbourModel, batch: Training, params: NeighbourParams) -> Fit[NeighbourModel]:
    """Gives the same model as one fit of the old rows followed by the new, but learns nothing."""
    weights = None
    if model.row_weights is not None or batch.weights is not None:
        both = ((model.row_weights, model.rows), (batch.weights, batch.rows))
        weights = np.concatenate([np.ones(len(rows)) if w is None else w for w, rows in both])
    rows = np.concatenate([model.rows, batch.rows])
    target, adjustment = join_targets(model.target, batch.target), model.adjustment
    notes: tuple[str, ...] = ()
    if adjustment and target and target.classes and len(target.classes) > len(adjustment.offsets):
        adjustment, notes = adjustment.cancelled(len(target.classes)), (_NEW_CLASSES,)
    tuning = Tuning(int(params.n_neighbors), params.weights, adjustment, model.ranges)
    training = Training(rows, model.metric, weights, target, tuning=tuning if adjustment else None)
    return replace(fit(training, params), notes=notes)


def join_targets(old: Target | None, new: Target | None) -> Target | None:
    """Gives one target's rows followed by the other's, over the classes of both."""
    if old is None and new is None:
        return None
    if old is None or new is None:
        raise InvalidInput(
            "The model has no target, so an update takes none."
            if old is None
            else "The model has a target, so the new rows need `target` too."
        )
    if old.classes is None or new.classes is None:
        return Target(np.concatenate([old.values, new.values]))
    both = old.classes + new.classes
    if len({(isinstance(name, str), isinstance(name, bool)) for name in both}) > 1:
        raise InvalidInput(
            f"The model's classes are like {old.classes[0]!r}, but the new ones are like "
            f"{new.classes[0]!r}. Send them with the same type."
        )
    classes = tuple(sorted(set(both)))
    position = {name: float(number) for number, name in enumerate(classes)}
    moved = np.array([position[name] for name in both])
    codes = np.concatenate([old.values, new.values + len(old.classes)])
    return Target(moved[codes.astype(np.int64)], classes)


def _auto(training: Training, params: NeighbourParams) -> Choice:
    if tuning := training.tuning:
        return Choice({"n_neighbors": tuning.n_neighbors, "weights": tuning.weights})
    if params.n_neighbors != "auto":
        return Choice()
    return Choice({"n_neighbors": choose_neighbours(training, params)})


ALGORITHM = NeighbourAlgorithm(
    name="knn",
    summary="Store labelled rows for k-nearest-neighbour prediction",
    example={"data": "iris", "target": "species", "n_neighbors": 5},
    params=NeighbourParams,
    report=Report,
    model=NeighbourModel,
    fit=fit,
    memory=lambda shape, params: index_memory(*shape),
    auto=_auto,
    update=update,
    weighted=True,
)
