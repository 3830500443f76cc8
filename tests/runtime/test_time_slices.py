import itertools
from types import SimpleNamespace

import pytest

from nearkin.runtime import time_slices


@pytest.fixture
def clock(monkeypatch):
    """Stands in for the time module. Each look at the thread's time finds `busy` seconds more."""
    looks = itertools.count()
    clock = SimpleNamespace(now=0.0, busy=1.0, slept=[])
    clock.monotonic, clock.sleep = lambda: clock.now, clock.slept.append
    clock.thread_time = lambda: next(looks) * clock.busy
    monkeypatch.setattr(time_slices, "time", clock)
    monkeypatch.setattr(time_slices, "_SLICE", 1.0)
    return clock


@pytest.mark.parametrize(("busy", "sleeps"), [(1.0, [1.0, 1.0, 2.0]), (0.001, [])])
def test_busy_threads_beyond_the_cores_wait_in_line(clock, busy, sleeps):
    slices, clock.busy = time_slices.TimeSlices(2), busy
    for _ in range(5):
        clock.now = 0.0
        slices.begin()
        clock.now = 1.0
        slices.pause()
    assert clock.slept == sleeps


def test_one_busy_thread_never_waits(clock):
    slices = time_slices.TimeSlices(1)
    slices.begin()
    for _ in range(20):
        clock.now += 0.3
        slices.pause()
    assert not clock.slept
