"""How reading and preparing ask for memory, before they take it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Claim = Callable[[int, str], None]

_claim: ContextVar[Claim | None] = ContextVar("claim", default=None)


def claim(size: int, purpose: str) -> None:
    """Asks for `size` more bytes. Whoever keeps the budget raises if they cannot be had."""
    if granter := _claim.get():
        granter(size, purpose)


@contextmanager
def claims_to(granter: Claim) -> Iterator[None]:
    token = _claim.set(granter)
    try:
        yield
    finally:
        _claim.reset(token)
