"""One memory budget for all requests.

Each request holds a `Reservation`. Its work calls `reserve` before it allocates, which refuses what
can never fit and waits for what does not fit yet.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nearkin.errors import Busy, TooLarge
from nearkin.runtime.tasks import checkpoint

_ALLOWANCE = 2**20  # a request's first bytes never wait, so that small requests always get through
_POLL = 0.1  # seconds between looks at whether a waiting request was cancelled
_PATIENCE = 3.0  # seconds to wait for memory that no running work will give back
_NO_ROOM = "Other requests hold the memory that this one needs. Try again shortly."


class _Kept(NamedTuple):
    value: Any
    size: int
    maker: "Reservation | None"  # while that request lasts, what it holds includes the value


class Budget:
    """The bytes that may be reserved at once, and who holds them."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.holders: set[Reservation] = set()
        self.changed = threading.Condition()
        self._kept: dict[str, _Kept] = {}

    def keep_while_idle(self, key: str, value: Any, size: int) -> None:
        """Keeps a value in memory that no work has reserved, and drops it once work needs that."""
        if size <= self.limit:
            with self.changed:
                self._kept[key] = _Kept(value, size, _current.get())
                self.reclaim()

    def kept(self, key: str) -> Any:
        """Returns the value that is still kept under the key, or None. It takes no lock."""
        found = self._kept.get(key)
        return found.value if found else None

    def discard(self, key: str) -> None:
        """Drops the value that is kept under the key, if there is one."""
        with self.changed:
            self._kept.pop(key, None)

    def reclaim(self) -> None:
        """Drops kept values, oldest first, until the rest fit beside the work. Hold `changed`."""
        while self._kept:
            reserved = sum(holder.held for holder in self.holders)
            kept = (max(0, k.size - (k.maker.held if k.maker else 0)) for k in self._kept.values())
            if reserved + sum(kept) <= self.limit:
                return
            del self._kept[next(iter(self._kept))]

    def refusal(self, what: str, total: int, advice: str) -> str:
        """Words the error for work that would need `total` bytes, which is over the limit."""
        return (
            f"{what} brings this request to about {_in_words(total)} of memory, but the limit is "
            f"{_in_words(self.limit)}. {advice or 'Send fewer rows at a time.'} "
            "NEARKIN_MAX_MEMORY sets the limit."
        )


@dataclass(eq=False)
class Reservation:
    """The bytes of a budget that one request holds."""

    budget: Budget
    held: int = 0
    working: bool = False  # in a worker thread and not waiting, so it will come to an end
    home: int = field(default_factory=threading.get_ident)  # the event loop, which must not wait

    def grow(self, amount: int, what: str, advice: str = "") -> None:
        """Takes `amount` more bytes, waiting for other requests to give them back if need be."""
        budget = self.budget
        if self.held + amount > budget.limit:
            raise TooLarge(budget.refusal(what, self.held + amount, advice), code="memory_limit")
        with budget.changed:
            if self.held + amount > _ALLOWANCE:
                self._wait_for_room(amount)
            self.held += amount
            budget.holders.add(self)
            budget.reclaim()

    def shrink(self, held: int = 0) -> None:
        """Gives back all but `held` bytes."""
        if held < self.held:
            with self.budget.changed:
                self.held = held
                if not held:
                    self.budget.holders.discard(self)
                self.budget.changed.notify_all()

    def _wait_for_room(self, amount: int) -> None:
        holders, allowed = self.budget.holders, self.budget.limit - amount
        hopeful = time.monotonic()
        while sum(holder.held for holder in holders) > allowed:
            if threading.get_ident() == self.home:
                raise Busy(_NO_ROOM)
            # Requests that wait for each other's memory would wait for ever, so one lets go.
            if sum(h.held for h in holders if h is self or not h.working) <= allowed:
                hopeful = time.monotonic()
            elif time.monotonic() - hopeful > _PATIENCE:
                self.working = True  # about to end, so the others go on waiting
                raise Busy(_NO_ROOM)
            wait_for(self.budget.changed)


_current: ContextVar[Reservation | None] = ContextVar("reservation", default=None)


@contextmanager
def charging(reservation: Reservation) -> Iterator[None]:
    """Books all that is reserved inside to this reservation."""
    token = _current.set(reservation)
    try:
        yield
    finally:
        _current.reset(token)


def reserve(amount: int, what: str, advice: str = "") -> None:
    """Adds `amount` bytes to the current request's reservation, until that request ends.

    A refusal begins with `what`, such as "The silhouette", and ends with `advice`.
    """
    if amount > 0 and (reservation := _current.get()):
        reservation.grow(int(amount), what, advice)


@contextmanager
def scratch() -> Iterator[Callable[[int], None]]:
    """Gives back what is reserved inside when the block ends, less the bytes it is told to keep."""
    reservation = _current.get()
    lasting = [reservation.held if reservation else 0]
    try:
        yield lasting.append
    finally:
        if reservation:
            reservation.shrink(sum(lasting))


def wait_for(condition: threading.Condition) -> None:
    """Waits a moment on a condition that the caller holds, unless the task was cancelled.

    Meanwhile other requests know that this one will give no memory back.
    """
    checkpoint()
    reservation = _current.get() or Reservation(Budget(0))
    working, reservation.working = reservation.working, False
    condition.wait(_POLL)
    reservation.working = working


def _in_words(amount: int) -> str:
    power = min(max(amount.bit_length() - 1, 10) // 10, 4)
    return f"{amount / 1024**power:,.1f} {'KMGT'[power - 1]}iB ({amount:,} bytes)"
