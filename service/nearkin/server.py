"""The processes of a running service: Uvicorn, its workers, their log and their folders."""

import ctypes
import fcntl
import gc
import logging
import math
import multiprocessing
import os
import platform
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
from types import FrameType
from typing import Any, cast

import orjson
import uvicorn
from fastapi import FastAPI

from nearkin.api.protocol import http_protocol
from nearkin.errors import NearkinError
from nearkin.kernels.jit import cache_folder
from nearkin.runtime.threads import set_threads
from nearkin.settings import Settings
from nearkin.store import Store

_SCRATCH = "nearkin-run-"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_EXIT_TIME = 3.0  # seconds from the end of the drain until a worker exits, whatever still runs

log = logging.getLogger("nearkin")


def serve(settings: Settings, host: str, port: int) -> None:
    """Runs the service until a signal stops it."""
    store = Store(settings)  # fails here, in one sentence, if its folder cannot be used
    threading.Thread(target=_tidy, args=[store], daemon=True).start()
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
            timeout_lame_duck=math.ceil(settings.drain_delay),
            timeout_graceful_shutdown=round(settings.drain_timeout),
            timeout_worker_healthcheck=60,  # parsing a large body holds the GIL
        )


def worker_app() -> FastAPI:
    """Sets up one worker process, and builds its application."""
    from nearkin.api.app import create_app  # after the metrics' folder is set

    settings = Settings()
    set_threads(settings.worker_threads)
    _reuse_freed_memory()
    sys.setswitchinterval(0.001)  # the event loop gets the GIL back sooner from a busy thread
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_with_parent, args=(parent,), daemon=True).start()
    app = create_app(settings)
    _drain_on_signals(app, settings)
    gc.freeze()  # later collections skip all that was imported, and so pause for less
    return app


def _reuse_freed_memory() -> None:
    """Makes threads share their freed memory, and keeps some so that it need not be paged in anew.

    The thresholds are those that glibc reaches by itself, but only once it has freed 32 MiB.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 2)
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**26)


def _drain_on_signals(app: FastAPI, settings: Settings) -> None:
    """Starts the drain's one clock when a signal arrives, and then lets Uvicorn handle it."""
    server: uvicorn.Server = cast(Any, signal.getsignal(signal.SIGTERM)).__self__

    def stop(number: int, frame: FrameType | None) -> None:
        if app.state.drain_deadline is None:
            if number == signal.SIGINT:  # no load balancer needs notice of a Ctrl-C
                server.config.timeout_lame_duck = 0
            seconds = server.config.timeout_lame_duck + settings.drain_timeout
            app.state.drain_deadline = time.monotonic() + seconds
            threading.Thread(target=_exit_after, args=[seconds + _EXIT_TIME], daemon=True).start()
        server.handle_exit(number, frame)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)


def _exit_after(seconds: float) -> None:
    """Ends the process, which would otherwise wait for a thread in a long or stalled call."""
    time.sleep(seconds)
    log.warning("Some work did not stop when it was cancelled, and is cut off.")
    os._exit(0)


def _stop_with_parent(parent: multiprocessing.process.BaseProcess) -> None:
    """Stops this worker when its parent dies, or it would hold the port for ever."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _tidy(store: Store) -> None:
    """Deletes the segments that a crash has left behind, and from then on what expires."""
    with suppress(NearkinError):  # the next start tries again
        store.models.sweep()
    while period := store.settings.expire_after:
        time.sleep(min(600, period / 10))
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
    with (
        tempfile.TemporaryDirectory(
            prefix=_SCRATCH, dir=temporary.absolute(), ignore_cleanup_errors=True
        ) as scratch,
        _locked(Path(scratch)),
    ):
        os.environ["TMPDIR"] = tempfile.tempdir = scratch
        if not _can_write(cache_folder()):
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
            if folder.stat().st_mtime < time.time() - 60:  # a new one may not be locked yet
                with _locked(folder):
                    pass  # NFS cannot remove a folder while a file in it is open
                shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Marks a folder as in use, or raises `OSError`. NFS locks only files open for writing."""
    descriptor = os.open(folder / "lock", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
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
