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
    """Says that the body is not what its type claims, or is cut short."""

    status, code = 400, "unreadable_body"


class Unauthorized(NearkinError):
    """Says that the API key is missing or wrong."""

    status, code = 401, "unauthorized"


class Forbidden(NearkinError):
    """Refuses a request that a page of another origin has sent."""

    status, code = 403, "foreign_origin"


class ReadOnly(Forbidden):
    """Refuses to store or delete for a caller who has only the read key."""

    code = "read_only"


class NotFound(NearkinError):
    """Says that nothing has this path, id or name."""

    status, code = 404, "not_found"


class MethodNotAllowed(NearkinError):
    """Says that the path exists, but not for this method."""

    status, code = 405, "method_not_allowed"


class NotAcceptable(NearkinError):
    """Says that the reply cannot be given in any type that `Accept` allows."""

    status, code = 406, "not_acceptable"


class RequestTimeout(NearkinError):
    """Gives up on a body of which nothing more arrives."""

    status, code = 408, "request_timeout"


class Conflict(NearkinError):
    """Refuses a request because of the present state of a record or a job."""

    status, code = 409, "conflict"


class Cancelled(Conflict):
    """Stops work whose caller has hung up, or whose job was cancelled."""

    code = "cancelled"


class TooLarge(NearkinError):
    """Refuses a body or a piece of work that is over a limit."""

    status, code = 413, "too_large"


class UnsupportedMedia(NearkinError):
    """Refuses a body of a type that the route cannot read."""

    status, code = 415, "unsupported_media_type"


class InvalidInput(NearkinError):
    """Refuses fields or cells that can be read, but not used."""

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
    """Refuses work for now, because too much is waiting."""

    status, code = 429, "busy"


class Unavailable(NearkinError):
    """Says that the store, the cluster or the service itself cannot be used now."""

    status, code = 503, "unavailable"


class TimeLimit(NearkinError):
    """Says that work took longer than the operator allows."""

    status, code = 504, "time_limit"


class StoreFull(NearkinError):
    """Refuses a write for which the store has no room."""

    status, code = 507, "store_full"
