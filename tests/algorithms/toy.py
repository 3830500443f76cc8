"""A service with one more algorithm, which has a per-row output of its own.

Run as a module, it serves on a free port with a Dask worker of its own, and prints that port.
"""

import sys
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np

from nearkin.algorithms import registry
from nearkin.base.clustering import Assignment, ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import centres_of
from nearkin.base.contract import Output, Params


@dataclass(frozen=True)
class Model:
    threshold: float


def predict(model, rows):
    margins = rows[:, 0] - model.threshold
    return Assignment((margins > 0).astype(np.int64), np.abs(margins), {"margins": margins})


def fit(training, params):
    model = Model(float(training.rows[:, 0].mean()))
    labels, _, outputs = predict(model, training.rows)
    return ClusterFit(
        model, labels, centres_of(training.rows, labels, training.metric), outputs=outputs
    )


ALGORITHM = ClusteringAlgorithm(
    name="split",
    summary="Split the rows at the mean of the first feature",
    example={"data": "iris"},
    params=Params,
    model=Model,
    fit=fit,
    memory=lambda shape, params: 32 * shape.rows,
    predict=predict,
    outputs=(Output("margins", "margin", float, "How far above the mean.", "return_margins"),),
)


def serve(store):
    registry.ALGORITHMS[ALGORITHM.name] = ALGORITHM  # what its line in the registry would do
    from distributed import LocalCluster

    from tests.conftest import live_server
    from tests.execution.dask.conftest import LOOPBACK

    with (
        patch("nearkin.api.app.warm_up"),
        patch("nearkin.execution.paged.IN_REPLY", 3),
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOOPBACK) as cluster,
        live_server(store=store, dask_scheduler=cluster.scheduler_address) as client,
    ):
        print(client.base_url, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    serve(sys.argv[1])
