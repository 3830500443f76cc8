"""The caller's names and values as they appear in messages, which must stay short."""

from collections.abc import Sequence

import orjson


def quote(value: object) -> str:
    try:
        text = orjson.dumps(value, default=str).decode()
    except orjson.JSONEncodeError:
        return "a deeply nested value"
    return text if len(text) <= 60 else f"{text[:57]}..."


def listing(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(quote, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
