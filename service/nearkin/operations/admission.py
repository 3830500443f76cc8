"""Who may work, and with how much memory: a bounded queue, and one budget for all requests.

Each request holds a `Share` of the budget. Its work calls `reserve` before it allocates, which
refuses what can never fit and waits for what does not fit yet.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from nearkin.errors import Busy, TooLarge
from nearkin.kernels.pool import Watch, checkpoint, watched
from nearkin.settings import Settings
from nearkin.tables.memory import claims_to

Result = TypeVar("Result")

WORKERS = 32  # more than there are cores, so that short requests do not wait for long ones
_TRIFLE = 2**20  # bytes that are granted without waiting, so that small requests always get through
_GLANCE = 0.1  # seconds between looks at whether a waiting request was cancelled
_PATIENCE = 3.0  # seconds to wait for memory that no running work will give back
_NO_ROOM = "Other requests hold the memory that this one needs. Try again shortly."


class Lane:
    """Worker threads, and the queue in front of them."""

    def __init__(self, name: str, workers: int, max_queue: int) -> None:
        self._name = name
        self._size = workers + max_queue
        self._places = threading.Semaphore(self._size)
        self._executor = ThreadPoolExecutor(workers, thread_name_prefix=name)

    def submit(self, share: "Share", work: Callable[[], Result]) -> Future[Result]:
        """Runs `work` in a worker thread, watched by the share and reserving from it."""

        def run() -> Result:
            share.working = True
            try:
                with charging(share), watched(share.watch):
                    checkpoint()
                    return work()
            finally:
                share.working = False

        if not self._places.acquire(blocking=False):
            raise Busy(f"{self._size} {self._name} are running or waiting. Try again shortly.")
        future = self._executor.submit(Context().run, run)
        future.add_done_callback(lambda _: self._places.release())
        return future


class Admission:
    def __init__(self, settings: Settings) -> None:
        self.max_memory = settings.worker_memory
        self.requests = Lane("requests", WORKERS, settings.max_queue)
        # Nobody waits on the line for a job, so jobs take turns and leave the workers free.
        self.jobs = Lane("jobs", max(2, settings.worker_threads), settings.max_queue)
        self.holders: set[Share] = set()
        self.turns: set[str] = set()
        self.changed = threading.Condition()


@dataclass(eq=False)
class Share:
    """The bytes that one request holds."""

    admission: Admission
    watch: Watch = field(default_factory=Watch)
    held: int = 0
    working: bool = False  # in a worker thread and not waiting, so it will come to an end
    home: int = field(default_factory=threading.get_ident)  # the event loop, which must not wait

    def reserve(self, amount: int, what: str, advice: str = "") -> None:
        admission = self.admission
        if self.held + amount > admission.max_memory:
            raise TooLarge(
                f"{what} brings this request to about {_size(self.held + amount)} of memory, but "
                f"the limit is {_size(admission.max_memory)}. "
                f"{advice or 'Send fewer rows at a time.'} NEARKIN_MAX_MEMORY sets the limit.",
                code="memory_limit",
            )
        with admission.changed:
            if amount > _TRIFLE:
                self._wait_for_room(amount)
            self.held += amount
            admission.holders.add(self)

    def shrink(self, held: int = 0) -> None:
        """Gives back all but `held` bytes."""
        if held < self.held:
            with self.admission.changed:
                self.held = held
                if not held:
                    self.admission.holders.discard(self)
                self.admission.changed.notify_all()

    def pause(self) -> None:
        """Waits for another request to give something back. The caller holds the lock."""
        checkpoint()
        working, self.working = self.working, False
        self.admission.changed.wait(_GLANCE)
        self.working = working

    def _wait_for_room(self, amount: int) -> None:
        holders, allowed = self.admission.holders, self.admission.max_memory - amount
        hopeful = time.monotonic()
        while sum(share.held for share in holders) > allowed:
            if threading.get_ident() == self.home:
                raise Busy(_NO_ROOM)
            # Requests that wait for each other's memory would wait for ever, so one lets go.
            if sum(s.held for s in holders if s is self or not s.working) <= allowed:
                hopeful = time.monotonic()
            elif time.monotonic() - hopeful > _PATIENCE:
                self.working = True  # about to end, so the others go on waiting
                raise Busy(_NO_ROOM)
            self.pause()


_share: ContextVar[Share | None] = ContextVar("share", default=None)


@contextmanager
def charging(share: Share) -> Iterator[None]:
    """Books what is reserved inside, tables included, to this share."""
    token = _share.set(share)
    try:
        with claims_to(reserve):
            yield
    finally:
        _share.reset(token)


def reserve(amount: int, what: str, advice: str = "") -> None:
    """Adds `amount` bytes to the current request's share, until that request ends.

    A refusal begins with `what`, such as "The silhouette", and ends with `advice`.
    """
    if share := _share.get():
        share.reserve(int(amount), what, advice)


@contextmanager
def scratch() -> Iterator[Callable[[int], None]]:
    """Gives back what is reserved inside when the block ends, less the bytes it is told to keep."""
    share = _share.get()
    kept = [share.held if share else 0]
    try:
        yield kept.append
    finally:
        if share:
            share.shrink(sum(kept))


@contextmanager
def one_at_a_time(key: str) -> Iterator[None]:
    """Keeps out other requests with this key. They wait, and can be cancelled meanwhile."""
    share = _share.get()
    if share is None:
        yield
        return
    admission = share.admission
    with admission.changed:
        while key in admission.turns:
            share.pause()
        admission.turns.add(key)
    try:
        yield
    finally:
        with admission.changed:
            admission.turns.remove(key)
            admission.changed.notify_all()


def _size(amount: int) -> str:
    power = min(max(amount.bit_length() - 1, 10) // 10, 4)
    return f"{amount / 1024**power:,.1f} {'KMGT'[power - 1]}iB ({amount:,} bytes)"
