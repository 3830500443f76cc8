"""Cancellation and progress, for work that runs in one thread while another waits for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from nearkin.errors import Cancelled


@dataclass
class TaskContext:
    """Shared between a piece of work, which writes `progress`, and whoever may cancel it."""

    cancelled: bool = False
    progress: float = 0.0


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
    """Raises `Cancelled` if the task was cancelled, and else reports this stage's progress."""
    if task := _task.get():
        if task.cancelled:
            raise Cancelled("The work was cancelled.")
        low, high = _span.get()
        task.progress = max(task.progress, low + done * (high - low))
