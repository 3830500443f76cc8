import random
import threading
import time
import weakref
from concurrent.futures import wait

import numpy as np
import pytest

from nearkin.errors import Busy, Cancelled, TimeLimit, TooLarge
from nearkin.runtime import scheduler as module
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.scheduler import REQUEST_THREADS, Scheduler
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_items
from nearkin.settings import Settings
from tests.helpers import eventually

MIB = 2**20


class Rig(Scheduler):
    """A scheduler of 100 MiB whose tasks give their memory back when they end."""

    def __init__(self, **settings):
        super().__init__(Settings(**{"max_memory": 100 * MIB, "threads": 2, **settings}))
        self.finish = threading.Event()

    def run(self, work, queue="requests"):
        task = self.submit(getattr(self, queue), work)
        task.future.add_done_callback(lambda _: task.shrink())
        return task

    def hold(self, mib=0):
        reserve(mib * MIB, "Holding")
        while not self.finish.wait(0.002):
            checkpoint()

    def holding(self, mib, queue="requests"):
        task = self.run(lambda: self.hold(mib), queue)
        eventually(lambda: task.held == mib * MIB)
        return task


@pytest.fixture
def rig():
    yield (rig := Rig())
    rig.finish.set()


def succeed(*tasks):
    return [task.future.result(30) for task in tasks]


def test_work_waits_for_older_work_with_no_thread_and_no_memory(rig):
    first = rig.holding(80)
    waiting = [rig.run(lambda: (reserve(5 * MIB, "A"), reserve(50 * MIB, "B"))) for _ in range(40)]
    eventually(lambda: all(task.needed == 55 * MIB and task.began is None for task in waiting))
    assert (rig.count(rig.requests), rig.budget.held) == ((1, 40), 80 * MIB)
    succeed(rig.run(lambda: reserve(10 * MIB, "What fits meanwhile")))
    (cancelled := waiting.pop()).cancel()
    assert isinstance(cancelled.future.exception(0), Cancelled)
    rig.finish.set()
    succeed(first, *waiting)


def test_older_work_takes_memory_from_younger_work_which_runs_again(rig):
    go, arrays = threading.Event(), []

    def younger():
        reserve(60 * MIB, "Younger")
        arrays.append(weakref.ref(array := np.empty(9)))
        map_items(lambda _: (array, rig.hold()), range(2))

    def older():
        go.wait()
        reserve(60 * MIB, "Older")
        eventually(lambda: arrays[0]() is None, 5)

    tasks = rig.run(older), rig.run(younger)
    eventually(lambda: arrays and tasks[1].held)
    go.set()
    succeed(tasks[0])
    eventually(lambda: len(arrays) == 2)
    rig.finish.set()
    succeed(*tasks)


def test_long_work_waits_where_it_is_and_the_wait_is_not_timed(monkeypatch):
    monkeypatch.setattr(module, "_WORTH_KEEPING", -1)
    rig, runs = Rig(max_time=0.5), []
    first = rig.run(lambda: (reserve(80 * MIB, "First"), rig.finish.wait()), "jobs")
    eventually(lambda: first.held)
    second = rig.run(lambda: (runs.append(1), reserve(80 * MIB, "Second"), checkpoint()), "jobs")
    succeed(rig.run(lambda: time.sleep(0.6), "jobs"))  # on the second of the two threads
    rig.finish.set()
    succeed(first, second)
    assert runs == [1]


@pytest.mark.parametrize("worth_keeping", [-1, 0.005, 60])
def test_whatever_fits_alone_succeeds_and_the_budget_holds(rig, monkeypatch, worth_keeping):
    monkeypatch.setattr(module, "_WORTH_KEEPING", worth_keeping)
    totals, inside = [], set()

    def step(mib):
        reserve(mib * MIB, "A step")
        totals.append(rig.budget.held)
        time.sleep(0.001)

    def work(seed):
        rng = random.Random(seed)
        step(rng.randint(1, 30))
        with one_at_a_time(key := rng.randrange(4)), scratch():
            assert key not in inside
            inside.add(key)
            try:
                map_items(step, [rng.randint(1, 23) for _ in range(3)])
            finally:
                inside.remove(key)
        step(rng.randint(1, 70))
        return seed

    queues = ["requests", "jobs", "predictions"]
    tasks = [rig.run(lambda seed=seed: work(seed), queues[seed % 3]) for seed in range(90)]
    assert succeed(*tasks) == list(range(90))
    assert max(totals) <= 100 * MIB
    eventually(lambda: not rig.budget.held + rig.predictions.budget.held)


def test_waiting_for_a_lock_takes_no_thread(rig):
    def locked():
        with one_at_a_time("the same fit"):
            rig.hold()

    same = [rig.run(locked) for _ in range(REQUEST_THREADS + 8)]
    assert succeed(rig.run(lambda: "another")) == ["another"]
    eventually(lambda: sum(task.began is not None for task in same) == 1)
    rig.finish.set()
    succeed(*same)


def test_a_prediction_has_room_when_all_else_is_taken(rig):
    rig.holding(100)
    assert succeed(rig.run(lambda: reserve(MIB, "Within the allowance"))) == [None]
    for _ in range(REQUEST_THREADS):
        rig.run(rig.hold)
    succeed(rig.run(lambda: reserve(20 * MIB, "A model"), "predictions"))
    large = rig.run(lambda: reserve(90 * MIB, "A large model"), "predictions")
    assert not wait([large.future], 0.1).done
    too_large = rig.run(lambda: reserve(101 * MIB, "Too large a model"), "predictions")
    assert isinstance(too_large.future.exception(30), TooLarge)
    rig.finish.set()
    succeed(large)


def test_endless_jobs_end_at_the_time_limit_and_let_the_next_one_run():
    rig = Rig(max_time=0.1)
    endless = [rig.run(rig.hold, "jobs") for _ in range(4)]
    succeed(rig.run(checkpoint, "jobs"))
    assert [type(task.future.exception(30)) for task in endless] == [TimeLimit] * 4


def test_the_queue_is_bounded_and_readiness_follows_predictions(monkeypatch):
    rig = Rig(max_queue=1)
    for _ in range(REQUEST_THREADS + 1):
        rig.run(rig.hold)
    try:
        with pytest.raises(Busy):
            rig.run(rig.hold)
        for _ in range(REQUEST_THREADS):
            rig.run(rig.hold, "predictions")
        assert rig.can_predict()
        monkeypatch.setattr(module, "_STUCK", 0)
        assert not rig.can_predict()
    finally:
        rig.finish.set()
    eventually(rig.can_predict)
