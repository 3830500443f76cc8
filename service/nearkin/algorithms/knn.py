"""k nearest neighbours (Cover and Hart 1967): classification, regression, or neighbours alone."""

import numpy as np
from pydantic import Field

from nearkin.base import contract
from nearkin.base.contract import Choice, Class, Fit, Target, Training
from nearkin.base.neighbours import NeighbourAlgorithm, NeighbourModel, NeighbourParams, check_count
from nearkin.errors import InvalidInput
from nearkin.search.index import index_memory
from nearkin.selection.neighbour_count import choose_neighbours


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
    weighted=True,
    takes_float32=True,
)
