"""One thread pool for all compiled work.

Kernels are serial and release the GIL. Work is cut into chunks whose bounds depend on the input
alone, and results come back in order, so the bytes are the same at any thread count.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import numpy as np

from nearkin.runtime.tasks import checkpoint
from nearkin.settings import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


_WORTH_A_CALL = 2e-4  # seconds of work

_threads = 0
_executor = ThreadPoolExecutor(256, thread_name_prefix="kernel")  # threads start only on demand
_lent = 0
_lending = threading.Lock()


def set_threads(count: int) -> None:
    """Sets how many threads compiled work may use at once."""
    global _threads
    _threads = count


def thread_count() -> int:
    """Gives how many threads compiled work may use; by default, one for each usable core."""
    if not _threads:
        set_threads(usable_cores())
    return _threads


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


def looked_up(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Gives `values[indices]`, gathered on all cores."""
    found = np.empty(len(indices), values.dtype)

    def take(start: int, stop: int) -> None:
        values.take(indices[start:stop], out=found[start:stop], mode="wrap")

    map_chunks(take, len(indices), 2**17)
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
        size = least = 1
        while True:
            with taking:
                start, fair = taken, 1 + (total - taken) // (2 * thread_count())
                taken = stop = min(start + min(size, max(fair, least)), total)
            if start >= total:
                return
            checkpoint(start / total if report else 0.0)
            began = time.perf_counter()
            work(start, stop)
            seconds = time.perf_counter() - began
            # The cap bounds the wait for a cancel when cheap items are followed by dear ones.
            size = min(size * 4, 256) if seconds < 0.002 else max(size // 2, 1)
            least = int((stop - start) * _WORTH_A_CALL / (seconds + 1e-9))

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
        try:
            raise failures[min(failures)]  # the earliest, as one thread would have met it
        finally:
            failures.clear()  # a cycle through its traceback would keep the work's arrays alive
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
