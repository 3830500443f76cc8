"""DBSCAN (Ester, Kriegel, Sander and Xu 1996), where a border row joins its nearest core row."""

from typing import Annotated

import numpy as np
from pydantic import Field

from nearkin.base import contract
from nearkin.base.annotations import FieldRole
from nearkin.base.clustering import NOISE, ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import centres_of, numbered
from nearkin.base.contract import Choice, Output, Shape, Training
from nearkin.base.fields import Auto, Count, NonNegative
from nearkin.base.prototypes import Prototypes
from nearkin.runtime.tasks import stage
from nearkin.search.index import Index, index_memory
from nearkin.search.within import components, count_within
from nearkin.selection.eps import choose_eps

_CORE = Output(
    "core", "core", bool, "Whether each row is a core row.", "return_core", in_prediction=False
)


class Params(contract.MetricParams):
    """Holds the request fields of DBSCAN."""

    eps: Annotated[NonNegative | Auto, FieldRole.DISTANCE] = Field(
        "auto", description="A neighbour is at most this far away; in metres under haversine."
    )
    min_samples: Count = Field(5, description="The neighbours of a core row, itself included.")


class Report(contract.Report):
    """Describes what DBSCAN adds to the reply."""

    n_core: int
    n_border: int
    n_noise: int


def fit(training: Training, params: Params) -> ClusterFit[Prototypes]:
    """Connects the core rows into clusters, and gives each border row to its nearest core row."""
    assert params.eps != "auto", "resolved before the fit"
    rows, metric = training.rows, training.metric
    index = Index(rows, metric)
    with stage(0.1, 0.6):
        counts = count_within(index, params.eps, params.min_samples)
    core = counts >= params.min_samples
    with stage(0.6, 0.85):
        groups = components(index, params.eps, core)
    with stage(0.85, 1.0):
        candidates = np.flatnonzero(~core & (counts > 1))
        groups[candidates] = index.nearest_label(groups, candidates, params.eps)
    del index, counts  # before the model copies the core rows

    labels, core_rows = numbered(groups), np.flatnonzero(core)
    n_core, n_noise = len(core_rows), int(np.count_nonzero(labels == NOISE))
    amount = "Every row is" if n_noise == len(rows) else "Nearly all rows are"
    note = f"{amount} noise. Raise `eps` or lower `min_samples`, or let /hdbscan/fit vary it."
    return ClusterFit(
        Prototypes(rows.take(core_rows, axis=0), labels[core_rows], metric, params.eps),
        labels,
        centres_of(rows, labels, metric),
        details={"n_core": n_core, "n_border": len(rows) - n_core - n_noise, "n_noise": n_noise},
        outputs={_CORE.name: core},
        notes=(note,) if n_noise / len(rows) >= 0.9 else (),
    )


def _memory(shape: Shape, params: Params) -> int:
    return index_memory(*shape) + shape.rows * (8 * shape.columns + 64)


def _auto(training: Training, params: Params) -> Choice:
    if params.eps != "auto":
        return Choice()
    return choose_eps(training, params.min_samples, params.random_state)


ALGORITHM = ClusteringAlgorithm(
    name="dbscan",
    summary="Find dense clusters of any shape, and noise, with DBSCAN",
    example={"data": "iris", "eps": 0.46, "min_samples": 11},
    params=Params,
    report=Report,
    model=Prototypes,
    fit=fit,
    memory=_memory,
    any_shape=True,
    auto=_auto,
    outputs=(_CORE,),
    revision=2,
)
