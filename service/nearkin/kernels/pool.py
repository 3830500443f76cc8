"""One thread pool for all compiled work, and the place where work is cancelled and watched.

Kernels are serial and release the GIL. Work is cut into chunks whose bounds depend on the input
alone, and results come back in order, so the bytes are the same at any thread count.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from nearkin.errors import Cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Watch:
    """Shared between a piece of work and whoever waits for it."""

    cancelled: bool = False
    progress: float = 0.0


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)
# The part of the whole job's progress that the current stage covers.
_span: ContextVar[tuple[float, float]] = ContextVar("span", default=(0.0, 0.0))

_threads = 0
_executor = ThreadPoolExecutor(256, thread_name_prefix="kernel")  # threads start only on demand
_lent = 0
_lending = threading.Lock()


def set_threads(count: int) -> None:
    global _threads
    _threads = count


def thread_count() -> int:
    if not _threads:
        from joblib import cpu_count  # follows container quotas, and is slow to import

        set_threads(cpu_count())
    return _threads


@contextmanager
def watched(watch: Watch) -> Iterator[None]:
    """Lets `watch` follow and cancel the work done inside."""
    with _holding(_watch, watch), _holding(_span, (0.0, 1.0)):
        yield


@contextmanager
def stage(start: float, end: float) -> Iterator[None]:
    """Maps the progress reported inside onto this share of the enclosing stage."""
    low, high = _span.get()
    with _holding(_span, (low + start * (high - low), low + end * (high - low))):
        yield
    checkpoint(end)


def checkpoint(done: float = 0.0) -> None:
    """Stops here if the work was cancelled, and reports the share of this stage that is done."""
    if watch := _watch.get():
        if watch.cancelled:
            raise Cancelled("The work was cancelled.")
        low, high = _span.get()
        watch.progress = max(watch.progress, low + done * (high - low))


def map_chunks(
    work: Callable[[int, int], Result], total: int, size: int, *, report: bool = False
) -> list[Result]:
    """Calls `work(start, stop)` on each chunk of `range(total)`.

    A chunk should take between 0.1 and 100 ms. With `report`, the chunks are this stage's progress.
    """
    if total <= size:
        checkpoint()
        return [work(0, total)] if total else []
    starts = range(0, total, size)
    return map_items(lambda start: work(start, min(start + size, total)), starts, report=report)


def looked_up(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`values[places]`, on all cores."""
    found = np.empty(len(places), values.dtype)

    def take(start: int, stop: int) -> None:
        values.take(places[start:stop], out=found[start:stop], mode="wrap")

    map_chunks(take, len(places), 2**17)
    return found


def run_paced(work: Callable[[int, int], object], total: int, *, report: bool = False) -> None:
    """Calls `work(start, stop)` over `range(total)`, in chunks sized by the clock.

    For work of unknown cost whose outcome does not depend on where it is cut.
    """
    if total == 1:
        work(0, 1)
        return
    taken = 0
    taking = threading.Lock()

    def drain(_: int) -> None:
        nonlocal taken
        size = 1
        while True:
            with taking:
                start = taken
                taken = stop = start + min(size, 1 + (total - start) // (2 * thread_count()))
            if start >= total:
                return
            checkpoint(start / total if report else 0.0)
            began = time.perf_counter()
            work(start, stop)
            # The cap bounds the wait for a cancel when cheap items are followed by dear ones.
            size = min(size * 4, 256) if time.perf_counter() - began < 0.002 else max(size // 2, 1)

    map_items(drain, range(min(total, thread_count())))


def map_items(
    work: Callable[[Item], Result], items: Iterable[Item], *, report: bool = False
) -> list[Result]:
    """Calls `work` on each item, in this thread and in any idle ones. Calls may nest."""
    queue = list(items)
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}
    tickets = itertools.count()

    def drain() -> None:
        while not failures and (ticket := next(tickets)) < len(queue):
            try:
                checkpoint(len(results) / len(queue) if report else 0.0)
                results[ticket] = work(queue[ticket])
            except BaseException as failure:
                failures[ticket] = failure

    def help_out() -> None:
        drain()
        _give_back()

    helpers = [
        _executor.submit(copy_context().run, help_out) for _ in range(_borrow(len(queue) - 1))
    ]
    drain()
    for helper in helpers:
        if helper.cancel():
            _give_back()
        else:
            helper.result()
    if failures:
        raise failures[min(failures)]  # the earliest, as one thread would have met it
    return [results[ticket] for ticket in range(len(queue))]


def _borrow(wanted: int) -> int:
    global _lent
    with _lending:
        granted = max(0, min(wanted, thread_count() - 1 - _lent))
        _lent += granted
    return granted


def _give_back() -> None:
    global _lent
    with _lending:
        _lent -= 1


@contextmanager
def _holding(variable: ContextVar[Item], value: Item) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
