"""k nearest neighbours (Cover and Hart 1967): classification, regression, or neighbours alone."""

from pydantic import Field

from nearkin.base import contract
from nearkin.base.contract import Choice, Class, Fit, Training
from nearkin.base.neighbours import NeighbourAlgorithm, NeighbourModel, NeighbourParams, check_count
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
