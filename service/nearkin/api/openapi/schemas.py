"""The shapes of replies. They document: replies are written from arrays, not through these."""

import functools
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from nearkin.algorithms.registry import own_outputs
from nearkin.api.openapi.profile_schemas import ClusterProfile
from nearkin.base.annotations import flags_of
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.base.contract import Algorithm, Class, Output
from nearkin.preprocessing.fields import ColumnType
from nearkin.services.jobs import Status

Id = str | int | float | bool | None


def _optional(description: str) -> Any:
    return Field(default_factory=list, description=description)


_RESULT_URL = Field(
    None, description="Stands for the per-row lists of over a million rows on a Dask cluster."
)
_ROW_FIELDS: dict[str, Any] = {
    "ids": (list[Id], _optional("Your own row names.")),
    "result_url": (str | None, _RESULT_URL),
}


def _lists(outputs: Iterable[Output]) -> dict[str, Any]:
    return {o.name: (list[o.type | None], _optional(o.description)) for o in outputs}  # type: ignore[name-defined]


_OwnPredicted: Any = create_model("Own", **_lists(o for o in own_outputs() if o.in_prediction))
_OwnFitted: Any = create_model("Own", **_lists(o for o in own_outputs() if o.in_fit))


class Reply(BaseModel):
    """A reply that has no fields but those listed."""

    model_config = ConfigDict(extra="forbid")


class ModelReply(Reply):
    """What every reply about a model has."""

    model_id: str | None = Field(description="Null if the model was not stored.")
    notes: list[str] = Field(description="What you should know about this result.")


class ColumnUse(Reply):
    """How one column counts."""

    type: ColumnType
    weight: float = Field(
        description="What its differences are multiplied by. If the distance was learnt, how far "
        "it moves the predictions, up to 1."
    )
    share: float = Field(description="Its share of the typical distance, from 0 to 1.")


class ColumnFields(BaseModel):
    """What counted, in a reply that comes from a prepared table."""

    features: list[str] = _optional("The columns of the matrix, which `centers` follow.")
    ignored: dict[str, str] = Field({}, description="Each column that was left out, and why.")
    columns: dict[str, ColumnUse] = Field({}, description="Each column that counts.")


class FitReply(ColumnFields, ModelReply):
    """A fitted model."""

    algorithm: str
    cached: bool = Field(description="Whether the model came from the store.")
    params: dict[str, Any] = Field(description="As resolved, so `auto` shows its value.")
    n_samples: int = Field(description="The training rows, without those that were dropped.")


class Flow(Reply):
    """The rows that were in one old cluster and are in one new one. Noise, or none, is -1."""

    source: int = Field(alias="from")
    to: int
    rows: int


class Split(Reply):
    """An old cluster from which several new ones have most of their rows."""

    source: int = Field(alias="from")
    into: list[int]


class Merge(Reply):
    """A new cluster to which several old ones gave most of their rows."""

    sources: list[int] = Field(alias="from")
    into: int


class Transitions(Reply):
    """What became of the clusters of `previous`."""

    basis: Literal["ids", "model"] = Field(
        description="What the counts are of: the rows whose ids returned, or all rows as the "
        "earlier model predicts them."
    )
    continued: list[int] = Field(description="The numbers that both models have.")
    appeared: list[int] = Field(description="The numbers that no earlier model had.")
    vanished: list[int] = Field(description="The numbers that end here, and are not used again.")
    split: list[Split]
    merged: list[Merge]
    n_kept: int = Field(description="The rows that kept their number.")
    n_moved: int
    flows: list[Flow]


class ClusteringReply(FitReply):
    """A fitted clustering."""

    n_clusters: int
    sizes: list[int] = Field(description="By label; 0 for a number whose cluster has vanished.")
    centers: list[list[float] | None] = Field(
        description="By label, in the units of your table; null for a vanished cluster."
    )
    named_centers: list[dict[str, Any] | None] = _optional(
        "A record a cluster, unless the table is a bare array."
    )
    profile: list[ClusterProfile] = _optional("With `return_profile`: what each cluster is like.")
    transitions: Transitions | None = Field(None, description="With `previous`: what changed.")


class AnyFitReply(FitReply):
    """A fitted model, with the further fields of its algorithm's fit."""

    model_config = ConfigDict(extra="allow")


class AutoReply(ClusteringReply):
    """A fitted clustering, with the further fields of the algorithm that was chosen."""

    model_config = ConfigDict(extra="allow")

    labels: list[int | None] = _optional("Each row's cluster. Noise is -1.")


class Neighbors(Reply):
    """Each query row's nearest training rows. A filter may leave a list short, or empty."""

    indices: list[list[int] | None] = Field(description="Training rows, nearest first.")
    distances: list[list[float] | None]
    ids: list[list[Id] | None] = _optional("If the model has ids.")
    targets: list[list[Class] | None] = _optional("Their classes or amounts.")
    weights: list[list[float] | None] = _optional("Their shares of the vote.")
    attributes: dict[str, list[list[Any] | None]] = Field(
        {}, description="Their values in each column that the fit's `attributes` named."
    )


class PredictReply(_OwnPredicted, ModelReply):
    """What a model says about new rows."""

    predictions: list[Class | None] | None = Field(
        None,
        description="For each row a class, an amount, a cluster, or whether it is an outlier. "
        "Null for k-NN with no target.",
    )
    ids: list[Id] = _optional("The query's row names.")
    distances: list[float | None] = _optional("Clusterings: to whatever decided the row.")
    scores: list[float | None] = _optional("Outliers: higher for an odder row.")
    percentiles: list[float | None] = _optional(
        "Outliers: the training rows that score lower, in %."
    )
    classes: list[Class] = _optional("The columns of `probabilities`.")
    probabilities: list[list[float] | None] = _optional("With `return_probabilities`.")
    quantile_levels: list[float] = _optional("The columns of `quantiles`.")
    quantiles: list[list[float] | None] = _optional("With `quantiles`.")
    neighbors: Neighbors | None = None
    result_url: str | None = _RESULT_URL


class KnnPredictReply(ColumnFields, PredictReply):
    """A k-NN prediction. The fields of the fit come too when `data` was sent."""

    cached: bool | None = None
    params: dict[str, Any] | None = None


class TransformReply(ModelReply):
    """Each row's distance to each cluster's centre."""

    center_distances: list[list[float | None] | None]
    ids: list[Id] = _optional("The query's row names.")


class PageReply(Reply):
    """Some rows of a stored result."""

    model_id: str
    offset: int
    total: int = Field(description="The number of rows on all pages.")


class LabelsReply(_OwnFitted, PageReply):
    """A page of the results for a model's training rows."""

    labels: list[int | None] = _optional("Of a clustering.")
    scores: list[float | None] = _optional("Of an outlier model.")
    ids: list[Id] = _optional("If the model has ids.")


class ResultReply(PageReply):
    """A page of a stored result, with these rows of each list that its reply would have had."""

    model_config = ConfigDict(extra="allow")


class ModelSummary(Reply):
    """A stored model, in brief."""

    model_id: str
    algorithm: str
    created_at: str
    n_samples: int
    n_features: int
    n_clusters: int | None = None


class DamagedModel(Reply):
    """A stored model whose file cannot be read."""

    model_id: str
    damaged: Literal[True]


class ModelList(Reply):
    """A page of the stored models."""

    models: list[ModelSummary | DamagedModel]
    next_page_token: str | None


class JobErrorSummary(Reply):
    """Names a job's failure, without the words that may quote its data."""

    status: int
    code: str


class JobError(JobErrorSummary):
    """The error that a plain call would have answered."""

    detail: str


class _JobState(Reply):
    job_id: str
    status: Status
    progress: float = Field(ge=0, le=1)
    route: str | None = Field(None, description="Such as `/models/{model_id}/predict`.")
    created_at: datetime | None = Field(None, description="When the job was accepted.")


class Job(_JobState):
    """The state of a job."""

    error: JobError | None = Field(None, description="Why the job failed.")


class JobSummary(_JobState):
    """Describes a job in a list."""

    error: JobErrorSummary | None = None


class DamagedJob(Reply):
    """Stands in a list for a job whose record cannot be read."""

    job_id: str
    damaged: Literal[True]


class JobList(Reply):
    """Holds one page of the jobs."""

    jobs: list[JobSummary | DamagedJob]
    next_page_token: str | None


class Health(Reply):
    """The answer to a probe."""

    status: Literal["alive", "ready"]


@functools.cache
def fit_reply(algorithm: Algorithm[Any, Any]) -> type[FitReply]:
    """Makes the schema of the reply to this algorithm's fit."""
    fields = _lists(algorithm.fit_outputs) | (_ROW_FIELDS if algorithm.fit_outputs else {})
    for name, field in algorithm.report.model_fields.items():
        required = field.is_required() and name not in flags_of(algorithm.report)
        about = Field(... if required else None, description=field.description)
        fields[name] = field.annotation, about
    base = ClusteringReply if isinstance(algorithm, ClusteringAlgorithm) else FitReply
    return create_model(f"{algorithm.class_name}Reply", __base__=base, **fields)
