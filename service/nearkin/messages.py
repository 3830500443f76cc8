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
    by_column: tuple[tuple[str, int], ...] = ()  # how many are in each column

    def __str__(self) -> str:
        sentence = f"{self.before} {counted(self.number, self.noun)} {self.after}"
        counts = [f"{count:,} in {quote(name)}" for name, count in self.by_column[:_MOST_NOTES]]
        if more := len(self.by_column) - len(counts):
            counts.append(f"some in {more:,} more")
        return f"{sentence.removesuffix('.')}: {', '.join(counts)}." if counts else sentence

    def plus(self, other: "CountNote") -> "CountNote":
        """Adds the counts of a note with the same words."""
        by_column = Counter(dict(self.by_column)) + Counter(dict(other.by_column))
        return self._replace(number=self.number + other.number, by_column=(*by_column.items(),))


Note = str | CountNote


def merged_notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Joins the notes of several partitions: each is said once, with its counts added up."""
    merged: dict[object, Note] = {}
    for note in notes:
        words = note if isinstance(note, str) else (note.before, note.noun, note.after)
        earlier = merged.get(words)
        if isinstance(earlier, CountNote) and isinstance(note, CountNote):
            note = earlier.plus(note)
        merged[words] = note
    return tuple(merged.values())[:_MOST_NOTES]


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
