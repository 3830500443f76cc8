import threading
from concurrent.futures import wait

import numpy as np
import pytest

from nearkin.errors import Busy, Cancelled, TooLarge
from nearkin.runtime import memory as module
from nearkin.runtime.executors import REQUEST_THREADS, Runtime
from nearkin.runtime.memory import Reservation, reserve, scratch
from nearkin.runtime.tasks import TaskContext
from nearkin.settings import Settings
from tests.helpers import eventually, post, refusal

MIB = 2**20


@pytest.fixture
def runtime():
    return Runtime(Settings(max_memory=10 * MIB, max_queue=1))


def run(runtime, work, task=None):
    reservation, task = Reservation(runtime.budget), task or TaskContext()
    future = runtime.requests.submit(work, reservation, task)
    future.add_done_callback(lambda _: reservation.shrink())
    return reservation, future


def test_reservations_add_up_unless_they_are_scratch(runtime):
    def work():
        with scratch():
            reserve(9 * MIB, "Scratch")
        reserve(6 * MIB, "The first")
        reserve(6 * MIB, "The second", "Ask for less.")

    with pytest.raises(TooLarge, match=r"The second .* 12\.0 MiB .* 10\.0 MiB .* Ask for less\."):
        run(runtime, work)[1].result()


def test_work_waits_for_the_memory_of_other_work(runtime, monkeypatch):
    monkeypatch.setattr(module, "_PATIENCE", 0.01)
    finish = threading.Event()
    first, _ = run(runtime, lambda: (reserve(8 * MIB, "First"), finish.wait()))
    eventually(lambda: first.held)
    _, second = run(runtime, lambda: reserve(8 * MIB, "Second"))
    _, cancelled = run(runtime, lambda: reserve(8 * MIB, "Third"), third := TaskContext())
    assert not wait([second, cancelled], timeout=0.3).done
    third.cancelled = True
    assert isinstance(cancelled.exception(), Cancelled)
    with pytest.raises(Busy):
        Reservation(runtime.budget).grow(8 * MIB, "On the event loop")
    finish.set()
    assert second.exception() is None


def test_of_two_that_wait_for_each_other_one_gives_way(runtime, monkeypatch):
    monkeypatch.setattr(module, "_PATIENCE", 0.01)
    both = threading.Barrier(2)

    def work():
        reserve(4 * MIB, "Half")
        both.wait()
        reserve(4 * MIB, "The rest")

    futures = [run(runtime, work)[1] for _ in range(2)]
    assert {type(future.exception()) for future in futures} == {Busy, type(None)}


def test_many_small_reservations_count_as_one_large_one(runtime, monkeypatch):
    monkeypatch.setattr(module, "_PATIENCE", 0.01)
    together, totals = threading.Barrier(5), []

    def work():
        reserve(MIB, "The start")
        together.wait()
        for _ in range(28):
            reserve(MIB // 4, "A few more lines")
            with runtime.budget.changed:
                totals.append(sum(holder.held for holder in runtime.budget.holders))

    futures = [run(runtime, work)[1] for _ in range(5)]
    assert None in [future.exception() for future in futures]
    assert max(totals) <= 10 * MIB


def test_a_small_request_gets_through_a_full_budget(runtime):
    Reservation(runtime.budget).grow(10 * MIB, "All")
    assert run(runtime, lambda: reserve(MIB, "Little"))[1].exception(timeout=1) is None


def test_reserving_nothing_leaves_no_holder(runtime):
    run(runtime, lambda: reserve(0, "Nothing"))[1].result()
    assert not runtime.budget.holders


def test_the_queue_is_bounded(runtime):
    finish = threading.Event()
    try:
        for _ in range(REQUEST_THREADS + 1):
            run(runtime, finish.wait)
        with pytest.raises(Busy):
            run(runtime, finish.wait)
    finally:
        finish.set()


def test_a_reply_that_would_not_fit_is_refused_and_nothing_stays_reserved(serve):
    client = serve(max_memory="32MiB")
    rows = np.arange(2000.0)[:, None].tolist()
    sent = {"data": rows, "query": rows, "target": list(range(2000)), "task": "classification"}
    for more in ({"n_neighbors": 2000, "return_neighbors": True}, {"return_probabilities": True}):
        assert "The reply" in refusal(client, "/knn/predict", 413, **sent, **more)
    model = post(client, "/dbscan/fit", data=rows, eps=0.5, min_samples=1)
    assert "The reply" in refusal(client, f"/models/{model['model_id']}/transform", 413, query=rows)
    long = post(client, "/knn/predict", **sent, n_neighbors=100, return_neighbors=True)
    assert [nearest[0] for nearest in long["neighbors"]["indices"]] == list(range(2000))
    eventually(lambda: not client.app.state.runtime.budget.holders)
