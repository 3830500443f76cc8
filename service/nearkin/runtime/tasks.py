"""Cancellation and progress, for work that runs in one thread while another waits for it."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from nearkin.errors import Cancelled, TimeLimit

_POLL = 0.1  # seconds between looks at whether waiting work was cancelled


class GiveWay(BaseException):
    """Unwinds work that will be run again later. It is no failure, so no handler may keep it."""


@dataclass(eq=False, kw_only=True)
class TaskContext:
    """Shared between a piece of work, which writes `progress`, and whoever may stop it."""

    cancelled: bool = False
    giving_way: bool = False
    max_time: float | None = None  # seconds
    deadline: float = math.inf  # on the monotonic clock
    progress: float = 0.0
    made: set[str] = field(default_factory=set)  # the ids of what its runs have stored

    def check(self) -> None:
        """Raises if the work was cancelled, has run out of time or must give way."""
        if self.cancelled:
            raise Cancelled("The work was cancelled.")
        if time.monotonic() > self.deadline:
            raise self.out_of_time()
        if self.giving_way:
            raise GiveWay

    def out_of_time(self) -> TimeLimit:
        """Builds the error for work that has reached its time limit."""
        return TimeLimit(
            f"The work was stopped after {self.max_time:g} seconds. Ask for less, such as fewer "
            "rows or iterations. NEARKIN_MAX_TIME sets the limit."
        )

    def wait_for(self, released: Future[None]) -> None:
        """Waits for a lock's release, unless the work is stopped first."""
        while not wait([released], _POLL).done:
            self.check()


_task: ContextVar[TaskContext | None] = ContextVar("task", default=None)
# The range of the whole task's progress that the current stage covers.
_span: ContextVar[tuple[float, float]] = ContextVar("span", default=(0.0, 1.0))


@contextmanager
def running(task: TaskContext) -> Iterator[None]:
    """Lets `task` follow and cancel the work done inside."""
    token = _task.set(task)
    try:
        yield
    finally:
        _task.reset(token)


def current_task() -> TaskContext:
    """Gives the task that is running here, or else a new one that nobody follows."""
    return _task.get() or TaskContext()


@contextmanager
def stage(start: float, end: float) -> Iterator[None]:
    """Maps the progress reported inside, from 0 to 1, onto this range of the enclosing stage."""
    low, high = _span.get()
    token = _span.set((low + start * (high - low), low + end * (high - low)))
    try:
        yield
    finally:
        _span.reset(token)
    checkpoint(end)


def checkpoint(done: float = 0.0) -> None:
    """Raises if the task must stop, and else reports this stage's progress."""
    if task := _task.get():
        task.check()
        low, high = _span.get()
        task.progress = max(task.progress, low + done * (high - low))
