"""What was lately read from the store, bounded in bytes."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

# Seconds for which a value is served without asking the store, where a replica may have changed it.
TTL = 0.5


@dataclass(slots=True)
class _Slot:
    value: Any
    version: str
    size: int
    checked: float


class Cache:
    """Keeps values up to a capacity in bytes, and evicts the least recently used first."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._slots: OrderedDict[str, _Slot] = OrderedDict()
        self._size = 0
        self._changing = threading.Lock()

    def peek(self, key: str) -> Any:
        """Returns the value if its version was checked within `TTL`, or None. It takes no lock."""
        slot = self._slots.get(key)
        return slot.value if slot and time.monotonic() - slot.checked < TTL else None

    def get(self, key: str, version: str) -> Any:
        """Returns the value if it has this version, or None. A hit starts its `TTL` anew."""
        with self._changing:
            slot = self._slots.get(key)
            if slot is None or slot.version != version:
                return None
            slot.checked = time.monotonic()
            self._slots.move_to_end(key)
            return slot.value

    def put(self, key: str, value: Any, version: str, size: int) -> None:
        """Keeps a value of `size` bytes, unless it is larger than the whole cache."""
        size += 1024  # for the Python objects of even the smallest value
        with self._changing:
            self._remove(key)
            if size <= self._capacity:
                while self._size + size > self._capacity:
                    self._remove(next(iter(self._slots)))
                self._slots[key] = _Slot(value, version, size, time.monotonic())
                self._size += size

    def drop(self, key: str) -> None:
        """Removes the key's value, if there is one."""
        with self._changing:
            self._remove(key)

    def _remove(self, key: str) -> None:
        if slot := self._slots.pop(key, None):
            self._size -= slot.size
