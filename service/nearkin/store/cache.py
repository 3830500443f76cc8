"""What was lately read from the store, bounded in bytes."""

import logging
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nearkin.messages import byte_size
from nearkin.runtime.memory import Budget

# Seconds for which a value is served without asking the store, where a replica may have changed it.
TTL = 0.5

_THRASHING = 60.0  # seconds within which a second load of one file shows a lack of memory
_LOADS_REMEMBERED = 1000
_MOST_SHARERS = 32  # of one part, so that a model's old versions do not push other models out

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Slot:
    value: Any
    version: str
    size: int
    shared: dict[int, int]  # the bytes of each part that other values may hold too, by its `id`
    checked: float


class Cache:
    """Keeps values up to a capacity in bytes, and evicts the least recently used first.

    Given the `budget` of the service's work, it keeps a value that is larger than the whole cache
    in that budget's idle memory, and warns when a file is loaded again and again.
    """

    def __init__(self, capacity: int, budget: Budget | None = None) -> None:
        self.hits = 0  # lookups that found their value
        self.misses = 0  # values that had to be loaded
        self._capacity = capacity
        self._budget = budget or Budget(0)
        self._slots: OrderedDict[str, _Slot] = OrderedDict()
        self._size = 0
        self._sharers: dict[int, set[str]] = {}  # the keys whose values hold each shared part
        self._loaded_at: dict[tuple[str, str], float] = {}
        self._warned_at = -math.inf
        self._changing = threading.Lock()

    def peek(self, key: str) -> Any:
        """Returns the value if its version was checked within `TTL`, or None. It takes no lock."""
        slot = self._slots.get(key) or self._budget.kept(key)
        if slot is None or time.monotonic() - slot.checked >= TTL:
            return None
        self.hits += 1
        return slot.value

    def get(self, key: str, version: str) -> Any:
        """Returns the value if it has this version, or None. A hit starts its `TTL` anew."""
        with self._changing:
            slot = self._slots.get(key) or self._budget.kept(key)
            if slot is None or slot.version != version:
                return None
            slot.checked = time.monotonic()
            if key in self._slots:
                self._slots.move_to_end(key)
            self.hits += 1
            return slot.value

    def put(
        self,
        key: str,
        value: Any,
        version: str,
        size: int,
        shared: Iterable[tuple[object, int]] = (),
        *,
        missed: bool = False,
    ) -> None:
        """Keeps a value of `size` bytes, if it can. `missed` says that a lookup had to load it.

        `shared` lists further parts of it with their bytes. Each counts once, whoever holds it.
        """
        size += 1024  # for the Python objects of even the smallest value
        parts = {id(part): part_size for part, part_size in shared}
        slot = _Slot(value, version, size, parts, time.monotonic())
        whole = size + sum(parts.values())
        with self._changing:
            self._remove(key)
            if missed:
                self._count_miss(key, slot, whole)
            if whole > self._capacity:
                self._budget.keep_while_idle(key, slot, whole)
                return
            self._add(key, slot)
            while self._size > self._capacity:
                self._remove(next(iter(self._slots)))

    def drop(self, key: str) -> None:
        """Removes the key's value, if there is one."""
        with self._changing:
            self._remove(key)

    def _add(self, key: str, slot: _Slot) -> None:
        for part, size in slot.shared.items():
            if not (sharers := self._sharers.setdefault(part, set())):
                self._size += size
            elif len(sharers) >= _MOST_SHARERS:
                self._remove(min(sharers, key=lambda other: self._slots[other].checked))
            sharers.add(key)
        self._slots[key] = slot
        self._size += slot.size

    def _remove(self, key: str) -> None:
        if not (slot := self._slots.pop(key, None)):
            self._budget.discard(key)
            return
        self._size -= slot.size
        for part, size in slot.shared.items():
            self._sharers[part].remove(key)
            if not self._sharers[part]:
                del self._sharers[part]
                self._size -= size

    def _count_miss(self, key: str, slot: _Slot, size: int) -> None:
        self.misses += 1
        now, before = slot.checked, self._loaded_at.pop((key, slot.version), -math.inf)
        self._loaded_at[key, slot.version] = now
        if len(self._loaded_at) > _LOADS_REMEMBERED:
            del self._loaded_at[next(iter(self._loaded_at))]
        is_repeated, has_warned = now - before < _THRASHING, now - self._warned_at < _THRASHING
        if self._budget.limit and is_repeated and not has_warned:
            self._warned_at = now
            log.warning(
                "%s was loaded twice within a minute, which is slow. It takes %s of this worker's "
                "cache of %s, and could not stay in memory. Raise NEARKIN_MAX_CACHE.",
                key,
                byte_size(size),
                byte_size(self._capacity),
            )
