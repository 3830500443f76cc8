import threading
from concurrent.futures import wait

import numpy as np
import pytest

from nearkin.errors import Busy, Cancelled, TooLarge
from nearkin.operations import admission as module
from nearkin.operations.admission import WORKERS, Admission, Share, reserve, scratch
from nearkin.settings import Settings
from tests.api.helpers import eventually, post, refusal

MIB = 2**20


@pytest.fixture
def admission():
    return Admission(Settings(max_memory=10 * MIB, max_queue=1))


def run(admission, work):
    share = Share(admission)
    future = admission.requests.submit(share, work)
    future.add_done_callback(lambda _: share.shrink())
    return share, future


def test_reservations_add_up_unless_they_are_scratch(admission):
    def work():
        with scratch():
            reserve(9 * MIB, "Scratch")
        reserve(6 * MIB, "The first")
        reserve(6 * MIB, "The second", "Ask for less.")

    with pytest.raises(TooLarge, match=r"The second .* 12\.0 MiB .* 10\.0 MiB .* Ask for less\."):
        run(admission, work)[1].result()


def test_work_waits_for_the_memory_of_other_work(admission, monkeypatch):
    monkeypatch.setattr(module, "_PATIENCE", 0.01)
    finish = threading.Event()
    first, _ = run(admission, lambda: (reserve(8 * MIB, "First"), finish.wait()))
    eventually(lambda: first.held)
    _, second = run(admission, lambda: reserve(8 * MIB, "Second"))
    third, cancelled = run(admission, lambda: reserve(8 * MIB, "Third"))
    assert not wait([second, cancelled], timeout=0.3).done
    third.watch.cancelled = True
    assert isinstance(cancelled.exception(), Cancelled)
    with pytest.raises(Busy):
        Share(admission).reserve(8 * MIB, "On the event loop")
    finish.set()
    assert second.exception() is None


def test_of_two_that_wait_for_each_other_one_gives_way(admission, monkeypatch):
    monkeypatch.setattr(module, "_PATIENCE", 0.01)
    both = threading.Barrier(2)

    def work():
        reserve(4 * MIB, "Half")
        both.wait()
        reserve(4 * MIB, "The rest")

    futures = [run(admission, work)[1] for _ in range(2)]
    assert {type(future.exception()) for future in futures} == {Busy, type(None)}


def test_the_queue_is_bounded(admission):
    finish = threading.Event()
    try:
        for _ in range(WORKERS + 1):
            run(admission, finish.wait)
        with pytest.raises(Busy):
            run(admission, finish.wait)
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
    eventually(lambda: not client.app.state.admission.holders)
