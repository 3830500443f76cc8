"""Replies: JSON written by orjson straight from NumPy arrays, and long bodies sent in slices."""

import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nearkin.api.media_types import JSON
from nearkin.messages import CountNote
from nearkin.runtime.tasks import checkpoint

_SLICE = 2**16  # values written at once; orjson holds the GIL, for 3 ms at this size
_MEMBERS = _SLICE // 8  # of a mapping, each of which may be a small record


class SlicedReply(Response):
    """Sends a long reply at the caller's pace, so that the server buffers no second copy."""

    SLICE = 2**20

    def __init__(self, whole: Response, on_sent: Callable[[], None]) -> None:
        super().__init__(whole.body, whole.status_code, whole.headers)
        self._on_sent = on_sent

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Sends the body in slices, and calls `on_sent` however that ends."""
        try:
            head = {"status": self.status_code, "headers": self.raw_headers}
            await send({"type": "http.response.start", **head})
            for start in range(0, len(self.body), self.SLICE):
                part = self.body[start : start + self.SLICE]
                more = start + self.SLICE < len(self.body)
                await send({"type": "http.response.body", "body": part, "more_body": more})
        finally:
            self._on_sent()


def json_reply(
    content: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Builds a JSON reply. `content` may hold arrays and Pydantic models; NaN becomes null."""
    return Response(_dump(content), status, headers, JSON)


def model_header(model_id: str | None) -> dict[str, str]:
    """Gives the header that names the model, if it is stored, in a reply that is a file."""
    return {"Nearkin-Model-Id": model_id} if model_id else {}


def long_json_reply(content: Mapping[str, Any]) -> Response:
    """Builds the same reply as `json_reply`, in slices, so that other threads run meanwhile."""
    text = io.BytesIO()  # a list of the fragments would take kilobytes for each
    for fragment in _fragments(content):
        if text.write(fragment) > _MEMBERS:
            checkpoint()
    return Response(text.getvalue(), media_type=JSON)


def _fragments(value: Any) -> Iterator[bytes | memoryview]:
    if isinstance(value, Mapping) and _has_many_small_members(value):
        items = list(value.items())
        for start in range(0, len(items), _MEMBERS):
            yield b"," if start else b"{"
            yield memoryview(_dump(dict(items[start : start + _MEMBERS])))[1:-1]
        yield b"}"
    elif isinstance(value, Mapping) and value:
        for position, (key, member) in enumerate(value.items()):
            yield (b"," if position else b"{") + _dump(str(key)) + b":"
            yield from _fragments(member)
        yield b"}"
    elif isinstance(value, np.ndarray | list) and (step := _rows_per_slice(value)) < len(value):
        for start in range(0, len(value), step):
            yield b"," if start else b"["
            yield memoryview(_dump(value[start : start + step]))[1:-1]
        yield b"]"
    else:
        yield _dump(value)


def _has_many_small_members(mapping: Mapping[Any, Any]) -> bool:
    """Tells whether a mapping is like a wide table's `columns`, and is best written in slices."""
    return len(mapping) > 100 and {np.ndarray, list}.isdisjoint(map(type, mapping.values()))


def _rows_per_slice(rows: np.ndarray | list[Any]) -> int:
    width = rows[0].size if len(rows) and isinstance(rows[0], np.ndarray) else 1
    return 1 + _SLICE // max(width, 1)


def _dump(value: Any) -> bytes:
    return orjson.dumps(value, _to_builtin, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _to_builtin(value: Any) -> Any:
    """Converts what orjson does not take: models, and arrays that are strided or hold objects."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, CountNote):
        return str(value)
    return value.model_dump() if isinstance(value, BaseModel) else dict(value)
