"""Every way in which a request can fail. The API turns each into a problem reply."""

from collections.abc import Sequence
from typing import NamedTuple


class Fault(NamedTuple):
    """One wrong field or cell."""

    loc: tuple[str | int, ...]
    msg: str


class NearkinError(Exception):
    """A failure with a stable `code`, and a `detail` that names the cause and the way out."""

    status = 500
    code = "internal_error"

    def __init__(self, detail: str, *, code: str = "", faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.faults = list(faults)


class Unreadable(NearkinError):
    status, code = 400, "unreadable_body"


class Unauthorized(NearkinError):
    status, code = 401, "unauthorized"


class Forbidden(NearkinError):
    status, code = 403, "foreign_origin"


class ReadOnly(Forbidden):
    code = "read_only"


class NotFound(NearkinError):
    status, code = 404, "not_found"


class MethodNotAllowed(NearkinError):
    status, code = 405, "method_not_allowed"


class RequestTimeout(NearkinError):
    status, code = 408, "request_timeout"


class Conflict(NearkinError):
    status, code = 409, "conflict"


class Cancelled(Conflict):
    code = "cancelled"


class TooLarge(NearkinError):
    status, code = 413, "too_large"


class UnsupportedMedia(NearkinError):
    status, code = 415, "unsupported_media_type"


class InvalidInput(NearkinError):
    status, code = 422, "invalid_input"


class InvalidRow(InvalidInput):
    """A matrix row that cannot be used. Whoever knows the caller's table restates its place."""

    code = "invalid_row"

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(f"Row {row} {reason}")
        self.row = row
        self.reason = reason

    def __reduce__(self) -> tuple[type["InvalidRow"], tuple[int, str]]:
        return InvalidRow, (self.row, self.reason)


class Busy(NearkinError):
    status, code = 429, "busy"


class Unavailable(NearkinError):
    status, code = 503, "unavailable"


class StoreFull(NearkinError):
    status, code = 507, "store_full"
