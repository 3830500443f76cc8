"""The schemas of fits and predictions, which follow from the registry of algorithms."""

import functools
from collections.abc import Iterable
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field, create_model

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.base.contract import Algorithm, Class, Output
from nearkin.base.neighbours import NeighbourAlgorithm
from nearkin.preprocessing.fields import (
    AttributeFields,
    ColumnField,
    Missing,
    PreparationFields,
    TableField,
)

Keep = Annotated[
    list[str] | None,
    Field(description="Input columns to repeat in a CSV reply, or in a map's points."),
]
MissingAgain = Annotated[
    Missing | None, Field(description="As at the fit, unless it is sent again.")
]
AS_BEFORE = "By default, the column that the fit named."


class TrainingRequest(PreparationFields):
    """A table, and how to prepare it."""

    data: TableField = Field(description="The training rows.")


class FitRequest(TrainingRequest):
    """The fields that every fit takes."""

    store: bool = Field(True, description="With false, the fit always runs and nothing is kept.")


class TargetFields(BaseModel):
    """The field of an algorithm that learns a target."""

    target: ColumnField | None = Field(
        None,
        description="A column that is no feature. k-NN predicts it, and without it only finds "
        "neighbours. For outliers, it is the truth that /evaluate scores against.",
    )


class PreviousFields(BaseModel):
    """The field of a clustering that carries on an earlier one."""

    previous: str | None = Field(
        None,
        description="An earlier clustering's id or alias. Each cluster gets the number of the one "
        "that it continues, and `transitions` says what changed.",
    )


class MapFields(BaseModel):
    """The field of a request that can be answered with a map."""

    return_points: bool = Field(
        False, description="Add a point for each row to an `application/geo+json` reply."
    )


class ProfileFields(BaseModel):
    """The field of a clustering's fit that asks what its clusters are like."""

    return_profile: bool = Field(
        False,
        description="Adds `profile`, which says in plain words what sets each cluster apart. "
        "A CSV reply then has a line for each cluster, and `Accept: text/html` gives a report.",
    )


class WeightFields(BaseModel):
    """The field of an algorithm that weights its rows."""

    sample_weight: ColumnField | None = Field(None, description="How much each row counts.")


class GroupFields(BaseModel):
    """The field of a request that cross-validates."""

    groups: ColumnField | None = Field(
        None, description="Rows with the same value, such as one customer's, stay in one fold."
    )


class PositiveFields(BaseModel):
    """The field of a request that scores the probabilities of classes."""

    positive_class: Class | None = Field(
        None, description="The class that is sought; of two, by default the last when sorted."
    )


class QueryRequest(BaseModel):
    """New rows for a stored model."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    query: TableField = Field(description="The new rows.")
    ids: ColumnField | None = Field(
        None,
        description="Names for the new rows; by default the model's id column, if it is there.",
    )
    missing: MissingAgain = None


class BatchFields(BaseModel):
    """The fields about further rows like the training rows, which default to the fit's."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    sample_weight: ColumnField | None = Field(None, description=f"Rows' weights. {AS_BEFORE}")
    ids: ColumnField | None = Field(None, description=f"Your own row names. {AS_BEFORE}")
    missing: MissingAgain = None


def flag_fields(outputs: Iterable[Output]) -> dict[str, Any]:
    """Gives the field of each flag that asks for one of these outputs."""
    fields: dict[str, Any] = {}
    for output in outputs:
        if output.flag and output.flag not in fields:
            fields[output.flag] = bool, Field(output.by_default, description=output.description)
    return fields


def row_fields(outputs: Iterable[Output]) -> Any:
    """Makes a base class with the flags of these outputs, and `keep`."""
    return create_model("RowFields", **flag_fields(outputs), keep=(Keep, None))


def can_map(algorithm: Algorithm[Any, Any]) -> bool:
    """Tells whether the algorithm can find clusters of places on the globe."""
    metric = algorithm.params.model_fields.get("metric")
    takes_places = metric is not None and "haversine" in get_args(metric.annotation)
    return takes_places and isinstance(algorithm, ClusteringAlgorithm)


@functools.cache
def fit_request(algorithm: Algorithm[Any, Any]) -> type[FitRequest]:
    """Makes the schema of this algorithm's fit."""
    bases: list[Any] = [
        *([row_fields(algorithm.fit_outputs)] if algorithm.fit_outputs else []),
        *([AttributeFields] if isinstance(algorithm, NeighbourAlgorithm) else []),
        *([TargetFields] if algorithm.takes_target else []),
        *([PreviousFields, ProfileFields] if isinstance(algorithm, ClusteringAlgorithm) else []),
        *([MapFields] if can_map(algorithm) else []),
        *([WeightFields] if algorithm.weighted else []),
        algorithm.params,
    ]
    return create_model(f"{algorithm.class_name}Request", __base__=(*bases, FitRequest))


PredictRequest: Any = create_model(
    "PredictRequest",
    __base__=(
        row_fields(output for each in ALGORITHMS.values() for output in each.prediction_outputs),
        *dict.fromkeys(each.overrides for each in ALGORITHMS.values() if each.overrides),
        QueryRequest,
    ),
)
