"""A refusal by the service."""

from collections.abc import Sequence
from typing import Any

import httpx


class NearkinError(Exception):
    """Reports a refusal, with a stable `code`, its cause in `detail`, and the wrong fields."""

    def __init__(
        self, status: int, code: str, detail: str, errors: Sequence[dict[str, Any]] = ()
    ) -> None:
        super().__init__(status, code, detail, errors)
        self.status = status
        self.code = code
        self.detail = detail
        self.errors = list(errors)

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})"

    @classmethod
    def of(cls, reply: httpx.Response) -> "NearkinError":
        """Reads the error from a reply that is no success."""
        if reply.headers.get("content-type", "").startswith("application/problem+json"):
            problem = reply.json()
            code, detail = problem.get("code", "http_error"), problem.get("detail", "")
            return cls(reply.status_code, code, detail, problem.get("errors", ()))
        detail = f"{reply.reason_phrase}, from a proxy or a server other than Nearkin."
        return cls(reply.status_code, "http_error", detail)
