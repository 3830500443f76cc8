"""Requests that wait out a busy service, and long work followed as a job."""

import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import httpx
from tqdm.auto import tqdm

from nearkin_client.body import encode
from nearkin_client.errors import NearkinError

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
_BAR_DELAY = 0.5  # seconds; shorter work shows no bar


class Session:
    """Sends the requests of one `Client`."""

    def __init__(self, http: httpx.Client, retry_for: float, progress: bool | None) -> None:
        self.http = http
        self._retry_for = retry_for
        watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._progress = watched if progress is None else progress

    def send(
        self, method: str, path: str, retried: tuple[int, ...] = (429, 503), **arguments: Any
    ) -> httpx.Response:
        """Sends a request, and again after a pause while its status is one of `retried`."""
        waited = 0.0
        while not (reply := self.http.request(method, path, **arguments)).is_success:
            asked = reply.headers.get("retry-after", "")
            pause = max(0.1, float(asked)) if asked.isdecimal() else 1.0
            waited += pause
            if reply.status_code not in retried or waited > self._retry_for:
                raise NearkinError.of(reply)
            time.sleep(pause)
        return reply

    def compute(self, path: str, fields: Mapping[str, Any], accept: str = "*/*") -> httpx.Response:
        """Posts these fields. Long work runs as a job, if its progress is to be shown."""
        with ExitStack() as opened:
            body = encode(fields, opened)
            arguments: dict[str, Any] = body.arguments | {
                "headers": {**body.arguments.get("headers", {}), "accept": accept}
            }
            if fields.get("move_alias") and "data" in fields and not fields.get("replace"):
                # After any failure but a full queue the rows may be in, and would be added twice.
                return self.send("POST", path, retried=(429,), **arguments)
            if self._progress and not body.is_small:
                try:
                    job = self.send("POST", path, params={"async": "true"}, **arguments)
                    return self._follow(job.json(), path)
                except NearkinError as error:
                    # A job needs room in the store, and the right to write; a plain call may not.
                    if error.code not in ("store_full", "read_only"):
                        raise
            return self.send("POST", path, **arguments)

    def _follow(self, job: dict[str, Any], title: str) -> httpx.Response:
        address, pause = f"/jobs/{job['job_id']}", 0.005
        try:
            with tqdm(desc=title, total=1, bar_format=_BAR, delay=_BAR_DELAY, miniters=0) as bar:
                while job["status"] in ("queued", "running"):
                    time.sleep(pause := min(0.25, 1.5 * pause))
                    job = self.send("GET", address).json()
                    bar.update(job["progress"] - bar.n)
            return self.send("GET", f"{address}/result")
        finally:  # this cancels the work after Ctrl-C, and otherwise frees the result
            with suppress(httpx.HTTPError):
                self.http.delete(address, timeout=5)
