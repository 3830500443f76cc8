"""One memory budget for all requests.

Each request has a `Reservation`. Its work calls `reserve` before it allocates, which refuses what
can never fit. The scheduler settles what happens to work that does not fit yet.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from nearkin.errors import TooLarge
from nearkin.messages import byte_size


class _Kept(NamedTuple):
    value: Any
    size: int
    maker: "Reservation | None"  # while that request lasts, what it holds includes the value


class Budget:
    """The bytes that may be reserved at once, and how many of them are."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self.changed = threading.Condition()
        self._kept: dict[str, _Kept] = {}

    def assign(self, holder: "Reservation", amount: int) -> None:
        """Sets the bytes that a reservation holds."""
        with self.changed:
            self.held += amount - holder.held
            holder.held = amount
            self._reclaim()

    def keep_while_idle(self, key: str, value: Any, size: int) -> None:
        """Keeps a value in memory that no work has reserved, and drops it once work needs that."""
        if size <= self.limit:
            with self.changed:
                self._kept[key] = _Kept(value, size, _current.get())
                self._reclaim()

    def kept(self, key: str) -> Any:
        """Returns the value that is still kept under the key, or None. It takes no lock."""
        found = self._kept.get(key)
        return found.value if found else None

    def discard(self, key: str) -> None:
        """Drops the value that is kept under the key, if there is one."""
        with self.changed:
            self._kept.pop(key, None)

    def _reclaim(self) -> None:
        """Drops kept values, oldest first, until the rest fit beside the work. Hold `changed`."""
        while self._kept:
            kept = (max(0, k.size - (k.maker.held if k.maker else 0)) for k in self._kept.values())
            if self.held + sum(kept) <= self.limit:
                return
            del self._kept[next(iter(self._kept))]

    def check(self, total: int, what: str, advice: str) -> None:
        """Refuses work that would need `total` bytes, if that is over the limit."""
        if total > self.limit:
            raise TooLarge(self.refusal(what, total, advice), code="memory_limit")

    def refusal(self, what: str, total: int, advice: str) -> str:
        """Words the error for work that would need `total` bytes, which is over the limit."""
        return (
            f"{what} brings this request to about {byte_size(total)} ({total:,} bytes) of memory, "
            f"but the limit is {byte_size(self.limit)} ({self.limit:,} bytes). "
            f"{advice or 'Send fewer rows at a time.'} NEARKIN_MAX_MEMORY sets the limit."
        )


@dataclass(eq=False)
class Reservation:
    """Adds up what one piece of work reserves. On its own, it shares its budget with no other."""

    budget: Budget
    reserved: int = 0
    held: int = 0  # what the budget has set aside for it

    def grow(self, amount: int, what: str, advice: str = "") -> None:
        """Takes `amount` more bytes."""
        self.budget.check(self.reserved + amount, what, advice)
        self.reserved += amount

    def shrink(self, reserved: int = 0) -> None:
        """Gives back all but `reserved` bytes."""
        self.reserved = min(self.reserved, reserved)


_current: ContextVar[Reservation | None] = ContextVar("reservation", default=None)


@contextmanager
def charging(reservation: Reservation) -> Iterator[None]:
    """Books all that is reserved inside to this reservation."""
    token = _current.set(reservation)
    try:
        yield
    finally:
        _current.reset(token)


def is_charging() -> bool:
    """Tells whether anything is booked here, as it is not in work that is known to be tiny."""
    return _current.get() is not None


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
    lasting = [reservation.reserved if reservation else 0]
    try:
        yield lasting.append
    finally:
        if reservation:
            reservation.shrink(sum(lasting))
