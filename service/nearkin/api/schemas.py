"""The shapes of replies. They document: replies are written from arrays, not through these."""

import functools
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base import annotations
from nearkin.base.contract import Class
from nearkin.services.jobs import Status

Id = str | int | float | bool | None


def _optional(description: str) -> Any:
    return Field(default_factory=list, description=description)


_RESULT_URL = Field(
    None, description="Stands for the per-row lists of over a million rows on a Dask cluster."
)


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ModelReply(Reply):
    model_id: str | None = Field(description="Null if the model was not stored.")
    notes: list[str] = Field(description="What you should know about this result.")


class FitReply(ModelReply):
    algorithm: str
    cached: bool = Field(description="Whether the model came from the store.")
    params: dict[str, Any] = Field(description="As resolved, so `auto` shows its value.")
    n_samples: int = Field(description="The training rows, without those that were dropped.")
    features: list[str]
    ignored: dict[str, str] = Field(description="Each column that was left out, and why.")


class ClusteringReply(FitReply):
    n_clusters: int
    sizes: list[int]
    centers: list[list[float]] = Field(description="In the units of your table.")
    labels: list[int | None] = _optional("-1 is noise, and null a row that was dropped.")
    ids: list[Id] = _optional("Your own row names.")
    distances: list[float | None] = _optional("With `return_distances`.")
    result_url: str | None = _RESULT_URL


class AnyFitReply(FitReply):
    """With the further fields of its algorithm's fit."""

    model_config = ConfigDict(extra="allow")


class Neighbors(Reply):
    indices: list[list[int] | None] = Field(description="Training rows, nearest first.")
    distances: list[list[float] | None]
    ids: list[list[Id] | None] = _optional("If the model has ids.")


class PredictReply(ModelReply):
    predictions: list[Class | None] | None = Field(
        None,
        description="A class, an amount or a cluster for each row. Null for k-NN with no target.",
    )
    ids: list[Id] = _optional("The query's row names.")
    distances: list[float | None] = _optional("Clusterings: to whatever decided the row.")
    classes: list[Class] = _optional("The columns of `probabilities`.")
    probabilities: list[list[float] | None] = _optional("With `return_probabilities`.")
    neighbors: Neighbors | None = None
    result_url: str | None = _RESULT_URL


class KnnPredictReply(PredictReply):
    """The last four fields are those of the fit, and come when `data` was sent."""

    cached: bool | None = None
    params: dict[str, Any] | None = None
    features: list[str] | None = None
    ignored: dict[str, str] | None = None


class TransformReply(ModelReply):
    center_distances: list[list[float | None] | None]
    ids: list[Id] = _optional("The query's row names.")


class LabelsReply(Reply):
    model_id: str
    offset: int
    total: int = Field(description="The number of rows on all pages.")
    labels: list[int | None]
    ids: list[Id] = _optional("If the model has ids.")


class ResultReply(Reply):
    """With these rows of each list that the reply would have had."""

    model_config = ConfigDict(extra="allow")

    model_id: str
    offset: int
    total: int = Field(description="The number of rows on all pages.")


class ModelSummary(Reply):
    model_id: str
    algorithm: str
    created_at: str
    n_samples: int
    n_features: int
    n_clusters: int | None = None


class DamagedModel(Reply):
    model_id: str
    damaged: Literal[True]


class ModelList(Reply):
    models: list[ModelSummary | DamagedModel]
    next_page_token: str | None


class JobError(Reply):
    status: int
    code: str
    detail: str


class Job(Reply):
    job_id: str
    status: Status
    progress: float = Field(ge=0, le=1)
    error: JobError | None = Field(None, description="Why the job failed.")


class Health(Reply):
    status: Literal["alive", "ready"]


@functools.cache
def fit_reply(name: str) -> type[FitReply]:
    """What all fits share, and the algorithm's report."""
    algorithm = ALGORITHMS[name]
    report = algorithm.report
    fields: dict[str, Any] = {}
    for key, field in report.model_fields.items():
        required = field.is_required() and key not in annotations.flags(report)
        about = Field(... if required else None, description=field.description)
        fields[key] = field.annotation, about
    base = ClusteringReply if algorithm.predict else FitReply
    return create_model(f"{name.title().replace('-', '')}Reply", __base__=base, **fields)
