"""Memory limits, dead workers, cancelled jobs, and clusters that cannot be used."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import LocalCluster

from nearkin.errors import Unavailable
from nearkin.execution.dask.client import DaskClient
from tests.execution.dask.conftest import LOOPBACK, WORKER_MEMORY
from tests.execution.dask.helpers import blobs, joined, upload
from tests.helpers import eventually, ok, post, problem, refusal


@pytest.fixture(scope="module")
def data(spread):
    return joined(spread, [blobs(2000, seed=seed) for seed in range(30, 36)])


def on_task(monkeypatch, name, count, action):
    """Calls `action` just after the tasks of that name were started for the `count`th time."""
    start, seen = DaskClient.start, []

    def watched(self, kind, *arguments):
        tasks = start(self, kind, *arguments)
        seen.append(kind)
        if kind == name and seen.count(name) == count:
            action()
        return tasks

    monkeypatch.setattr(DaskClient, "start", watched)


def test_more_rows_than_the_service_or_the_workers_can_hold(dask, spread, serve, folder):
    rows = blobs(80_000, 64, clusters=3)
    copies = 1 + WORKER_MEMORY // rows.nbytes
    data = post(spread, "/datasets", parts=[upload(spread, rows)] * copies)["dataset_id"]
    small = serve(store=folder, dask_scheduler=dask.scheduler.address, max_memory="150MiB")
    before = dask.run(os.getpid)
    fields = {"init": rows[:3].tolist(), "max_iter": 1, "tol": 0}
    found = post(small, "/kmeans/fit", data=data, **fields)
    expected = post(spread, "/kmeans/fit", data=upload(spread, rows), **fields)
    assert found["sizes"] == [copies * size for size in expected["sizes"]]
    last = ok(small.get(found["result_url"], params={"offset": (copies - 1) * len(rows)}))
    assert last["labels"] == expected["labels"]
    assert dask.run(os.getpid) == before
    assert "only kmeans and knn" in refusal(small, "/dbscan/fit", 413, data=data)


def test_a_part_too_large_for_a_worker_is_refused(spread):
    wide = [f"v{row % 900}\n" for row in range(50_000)]
    data = joined(spread, ["kind\n" + "".join(wide), "kind\nv1\n"])
    assert "smaller parts" in refusal(spread, "/knn/fit", 413, data=data, metric="hamming")


def test_an_algorithm_with_no_distributed_form_runs_here(spread, data):
    assert post(spread, "/birch/fit", data=data, n_clusters=5)["n_samples"] == 12_000


def test_a_cancelled_job_leaves_nothing(dask, spread, data, folder, monkeypatch):
    with ThreadPoolExecutor(1) as later:
        progress = []

        def cancel():
            progress.append(eventually(lambda: ok(spread.get(job.result()))["progress"]))
            spread.delete(job.result())

        def start():
            fields = {"data": data, "n_clusters": 4}
            return spread.post("/kmeans/fit?async=true", json=fields).headers["location"]

        on_task(monkeypatch, "write", 1, cancel)
        before = {*folder.glob("models/*"), *folder.glob("sheets/*")}
        job = later.submit(start)
        eventually(lambda: ok(spread.get(job.result()))["status"] == "cancelled")
    assert 0 < progress[0] < 1
    eventually(lambda: {*folder.glob("models/*"), *folder.glob("sheets/*")} == before)
    eventually(lambda: not any(key[0].startswith("write") for key in dask.who_has()))


def test_a_typo_in_keep_is_refused_before_any_task(spread, data, monkeypatch):
    model = post(spread, "/kmeans/fit", data=data, n_clusters=6)["model_id"]
    monkeypatch.setattr(DaskClient, "start", None)
    for count in (6, 7):
        assert '"x9"' in refusal(spread, "/kmeans/fit", data=data, n_clusters=count, keep=["x9"])
    assert '"x9"' in refusal(spread, f"/models/{model}/predict", query=data, keep=["x9"])
    assert ok(spread.get(f"/models/{model}/labels?limit=0"))["total"] == 12_000


def test_a_finished_model_outlives_the_failure_of_its_reply(spread, data, monkeypatch):
    def fail():
        raise Unavailable("The scheduler is gone.")

    on_task(monkeypatch, "predict", 1, fail)
    fields = {"data": data, "n_clusters": 8}
    refusal(spread, "/kmeans/fit", 503, return_distances=True, **fields)
    assert post(spread, "/kmeans/fit", **fields)["cached"]


def test_a_fit_labels_its_rows_once_and_mends_lost_labels(spread, data, monkeypatch):
    on_task(monkeypatch, "read", 2, pytest.fail)
    on_task(monkeypatch, "predict", 1, pytest.fail)
    first = post(spread, "/kmeans/fit", data=data, n_clusters=9)
    monkeypatch.undo()
    assert spread.delete(f"/models/{first['model_id']}/results/labels").status_code == 204
    assert post(spread, "/kmeans/fit", data=data, n_clusters=9) == first


def test_the_workers_are_left_empty(dask, spread, data):
    before = set(dask.who_has())
    post(spread, "/kmeans/fit", data=data, n_clusters=3)
    refusal(spread, "/kmeans/fit", data=data, init=[[1, 2]])
    eventually(lambda: set(dask.who_has()) <= before, 10)


def test_workers_get_no_key_and_keep_to_one_thread(dask, serve, folder, data, monkeypatch):
    sent, start = [], type(dask).map
    monkeypatch.setattr(type(dask), "map", lambda *a, **k: sent.append(repr(a)) or start(*a, **k))
    keyed = serve(store=folder, dask_scheduler=dask.scheduler.address, api_key="open-sesame")
    keyed.headers["Authorization"] = "Bearer open-sesame"
    post(keyed, "/kmeans/fit", data=data, n_clusters=2)
    assert str(folder) in "".join(sent)
    assert "open-sesame" not in "".join(sent)

    def threads():
        from threadpoolctl import threadpool_info

        from nearkin.runtime.threads import thread_count

        return max(thread_count(), *(library["num_threads"] for library in threadpool_info()))

    assert set(dask.run(threads).values()) == {1}


def test_another_version_is_refused(spread, data, monkeypatch):
    monkeypatch.setattr("nearkin.execution.dask.worker.version", lambda: "older")
    assert "another build" in refusal(spread, "/kmeans/fit", 503, data=data)


def test_no_scheduler_or_no_worker_is_a_503_and_local_work_goes_on(serve, folder, data):
    with socket.socket() as closed, LocalCluster(n_workers=0, **LOOPBACK) as empty:
        closed.bind(("127.0.0.1", 0))  # it is ours, and does not listen
        addresses = f"tcp://127.0.0.1:{closed.getsockname()[1]}", empty.scheduler_address
        for address, cause in zip(addresses, ("out of reach", "no workers"), strict=True):
            client = serve(store=folder, dask_scheduler=address)
            reply = problem(client.post("/kmeans/fit", json={"data": data}), 503)
            assert reply["code"] == "cluster_unavailable"
            assert cause in reply["detail"]
            assert post(client, "/kmeans/fit", data="iris", n_clusters=3)["n_clusters"] == 3


def test_the_service_does_not_import_dask():
    program = (
        "import sys, nearkin.api.app; sys.exit(bool({'dask', 'distributed'} & {*sys.modules}))"
    )
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", program], env=os.environ | path).returncode == 0


def test_a_killed_worker_changes_nothing(dask, spread, data, monkeypatch):
    fields = {"data": data, "n_clusters": 12, "init": "k-means||", "store": False}
    expected = post(spread, "/kmeans/fit", **fields)
    killed = []

    def kill():
        held = dask.has_what()
        busiest = max(held, key=lambda worker: len(held[worker]))
        killed.append(dask.run(os.getpid)[busiest])
        os.kill(killed[0], signal.SIGKILL)

    on_task(monkeypatch, "ask", 12, kill)
    assert post(spread, "/kmeans/fit", **fields) == expected
    assert killed
    dask.wait_for_workers(2)
