"""The wording of errors and notes. The caller's names and values appear in them, cut short."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import orjson
from pydantic import ByteSize

_MOST_NOTES = 20


class CountNote(NamedTuple):
    """A note with a count in it. It stays data until it is written, so that counts can add up."""

    before: str
    number: int
    noun: str
    after: str

    def __str__(self) -> str:
        return f"{self.before} {counted(self.number, self.noun)} {self.after}"


Note = str | CountNote


def merged_notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Joins the notes of several partitions: each is said once, with its counts added up."""
    totals: Counter[Note] = Counter()
    for note in notes:
        if isinstance(note, str):
            totals[note] = 0
        else:
            totals[note._replace(number=0)] += note.number
    merged = [n if isinstance(n, str) else n._replace(number=total) for n, total in totals.items()]
    return tuple(merged[:_MOST_NOTES])


def quote(value: object) -> str:
    """Writes a caller's value as JSON, of at most 60 characters."""
    try:
        text = orjson.dumps(value, default=str).decode()
    except orjson.JSONEncodeError:
        return "a deeply nested value"
    return text if len(text) <= 60 else f"{text[:57]}..."


def listing(names: Sequence[object], most: int = 12) -> str:
    """Quotes the first `most` names, and counts the rest."""
    shown = ", ".join(map(quote, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(size: int) -> str:
    """Writes a number of bytes for a message, such as "1.5 MiB"."""
    return ByteSize(size).human_readable(separator=" ")
