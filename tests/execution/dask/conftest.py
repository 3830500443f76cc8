"""One scheduler and two worker processes on loopback, and two servers on one store."""

import logging

import pytest
from distributed import Client, LocalCluster

from tests.conftest import live_server
from tests.execution.dask.helpers import customers, joined

WORKER_MEMORY = 800 * 2**20
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # for its health routes
    "silence_logs": logging.ERROR,
}


@pytest.fixture(scope="package")
def dask(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=WORKER_MEMORY,
            local_directory=tmp_path_factory.mktemp("dask"),
            **LOOPBACK,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="package")
def spread(dask, folder):
    """A server that has the cluster."""
    with live_server(store=folder, dask_scheduler=dask.scheduler.address) as client:
        yield client


@pytest.fixture(scope="package")
def alone(folder):
    """A server that has none, and so gives the one-machine answer."""
    with live_server(store=folder) as client:
        yield client


@pytest.fixture(scope="module")
def shop(spread):
    """A dataset of customers in four parts that differ."""
    return joined(spread, map(customers, range(4)))
