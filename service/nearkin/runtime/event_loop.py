"""Keeps long work off the event loop, where a prediction that was quick before may be answered."""

from contextvars import ContextVar

on_event_loop: ContextVar[bool] = ContextVar("on_event_loop", default=False)


class NeedsThread(Exception):
    """Tells whoever began work on the event loop to begin it again in a worker thread."""


def require_thread() -> None:
    """Gives up the work if it is on the event loop. Call it before filling a cache."""
    if on_event_loop.get():
        raise NeedsThread
