"""The processes of a running service: Uvicorn, its workers, their log and their folders."""

import fcntl
import gc
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson
import uvicorn
from starlette.types import ASGIApp

from nearkin.api.protocol import http_protocol
from nearkin.errors import NearkinError
from nearkin.kernels.jit import cache_folder
from nearkin.runtime.threads import set_threads
from nearkin.settings import Settings
from nearkin.store import Store

_SCRATCH = "nearkin-serve-"

log = logging.getLogger("nearkin")


def serve(settings: Settings, host: str, port: int) -> None:
    """Runs the service until a signal stops it."""
    store = Store(settings)  # fails here, in one sentence, if its folder cannot be used
    if settings.expire_after:
        pause = min(600, settings.expire_after / 10)
        threading.Thread(target=_expire_periodically, args=(store, pause), daemon=True).start()
    with _writable_folders(settings) as scratch:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(dir=scratch)
        uvicorn.run(
            f"{__name__}:worker_app",
            factory=True,
            host=host,
            port=port,
            workers=settings.workers,
            log_config=_LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            http=http_protocol(settings),
            ws="none",
            timeout_keep_alive=75,  # longer than proxies keep a connection, so they close it first
            timeout_graceful_shutdown=round(settings.drain_timeout),
            timeout_worker_healthcheck=60,  # parsing a large body holds the GIL
        )


def worker_app() -> ASGIApp:
    """Sets up one worker process, and builds its application."""
    from nearkin.api.app import create_app  # after the metrics' folder is set

    settings = Settings()
    set_threads(settings.worker_threads)
    sys.setswitchinterval(0.001)  # the event loop gets the GIL back sooner from a busy thread
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_with_parent, args=(parent,), daemon=True).start()
    app = create_app(settings)
    gc.freeze()  # later collections skip all that was imported, and so pause for less
    return app


def _stop_with_parent(parent: multiprocessing.process.BaseProcess) -> None:
    """Stops this worker when its parent dies, or it would hold the port for ever."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _expire_periodically(store: Store, pause: float) -> None:
    while True:
        time.sleep(pause)
        try:
            store.expire()
        except NearkinError as error:
            log.warning("Expiry must wait: %s", error.detail)


@contextmanager
def _writable_folders(settings: Settings) -> Iterator[Path]:
    """Gives this run a temporary folder. On a read-only root, all goes to the store's volume."""
    volume = None if settings.store.startswith("s3://") else Path(settings.store).expanduser()
    temporary = Path(os.environ.get("TMPDIR") or "/tmp")
    if volume and not _can_write(temporary):
        temporary = volume / "tmp"
    if not _can_write(temporary):
        raise NearkinError("There is no folder for temporary files. Set TMPDIR to one.")
    _remove_abandoned(temporary)
    with tempfile.TemporaryDirectory(
        prefix=_SCRATCH, dir=temporary.absolute(), ignore_cleanup_errors=True
    ) as scratch:
        fcntl.flock(os.open(scratch, os.O_RDONLY), fcntl.LOCK_EX)  # until this process ends
        os.environ["TMPDIR"] = tempfile.tempdir = scratch
        if not _can_write(cache_folder()):
            cache_folder.cache_clear()
            os.environ["NEARKIN_KERNEL_CACHE"] = str((volume or Path(scratch)) / "kernels")
        yield Path(scratch)


def _can_write(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK | os.X_OK) and folder.is_dir()


def _remove_abandoned(temporary: Path) -> None:
    """Deletes the temporary folders of servers that were killed, with any uploads in them."""
    for folder in temporary.glob(f"{_SCRATCH}*"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                if folder.stat().st_mtime < time.time() - 10:  # a new one may not be locked yet
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(descriptor)


class JsonFormatter(logging.Formatter):
    """Formats each log record as one line of JSON.

    It shows an exception's type and traceback, but not its message, which may quote a caller's
    data.
    """

    def format(self, record: logging.LogRecord) -> str:
        """Returns the record's line."""
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip().encode(errors="replace").decode(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__name__
            line["traceback"] = [f"{f.filename}:{f.lineno} in {f.name}" for f in frames]
        return orjson.dumps(line).decode()


_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"nearkin": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}
