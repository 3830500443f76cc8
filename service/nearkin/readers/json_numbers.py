"""Parses JSON lists of numbers into arrays."""

from typing import Any

import numpy as np
import orjson

from nearkin.arrays import Floats

try:
    from simdjson import Parser
except ImportError:  # it has no build for the newest Python
    Parser = None  # type: ignore[assignment, misc]


class NumberParser:
    """Parses lists in one thread, keeping its buffers from one text to the next."""

    def __init__(self) -> None:
        self._quick = None if Parser is None else Parser()

    def parse(self, text: bytes | bytearray, *, has_nulls: bool = False) -> Floats | None:
        """Gives the numbers, flattened and with NaN for null, or None for any other text."""
        try:
            if self._quick is None or has_nulls:
                return np.array(orjson.loads(text), np.float64).ravel()
            parsed: Any = self._quick.parse(text)
            return np.frombuffer(parsed.as_buffer(of_type="d"))
        except (ValueError, TypeError, RuntimeError):
            return None
