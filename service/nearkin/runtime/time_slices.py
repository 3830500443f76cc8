"""Lets no more long tasks compute at once than there are cores.

Dozens of busy threads would each want the GIL and a core, and the event loop would wait for all.
"""

import heapq
import threading
import time

_SLICE = 0.02  # seconds


class TimeSlices:
    """Books slices of the cores' time. A slice lapses by itself, so no task can hold one up."""

    def __init__(self, cores: int) -> None:
        self._free_at = [0.0] * cores
        self._booking = threading.Lock()
        self._thread = threading.local()

    def begin(self) -> None:
        """Gives this thread a first slice at once, so that short work never waits."""
        self._thread.ends, self._thread.used = time.monotonic() + _SLICE, time.thread_time()

    def pause(self) -> None:
        """Sleeps until this thread's next slice, if it has called `begin` and its slice is over."""
        now = time.monotonic()
        if now < getattr(self._thread, "ends", now + 1):
            return
        if time.thread_time() - self._thread.used > _SLICE / 20:  # else it waits on something else
            with self._booking:
                start = max(now, self._free_at[0])
                heapq.heapreplace(self._free_at, start + _SLICE)
            if start > now:
                time.sleep(start - now)
        self.begin()
