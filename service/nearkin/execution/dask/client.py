"""The service's connection to Dask: it starts tasks, and waits for them as local work would."""

import asyncio
import concurrent.futures
import logging
import threading
import time
import uuid
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from nearkin.errors import NearkinError, Unavailable
from nearkin.execution.dask import worker
from nearkin.runtime.tasks import checkpoint
from nearkin.settings import Settings

Task = Any  # a Dask future. Dask cancels it, or frees its value, when the last reference goes

_CONNECT = 2.0  # seconds
_PATIENCE = 15.0  # seconds without a word from the scheduler, or without a worker, in mid-work
_POLL = 0.1  # seconds between looks at whether the work was cancelled
_SENT_WITH_EACH = 2**18  # bytes of work; more goes once to each worker, not with each task

log = logging.getLogger(__name__)
_clients: dict[str, Any] = {}
_failed_at: dict[str, float] = {}
_connecting = threading.Lock()


class DaskClient:
    """Runs tasks on the cluster. It is `Unavailable` at once without a scheduler or a worker."""

    def __init__(self, settings: Settings) -> None:
        assert settings.dask_scheduler
        self.store = worker.SharedStore.of(settings)
        self._dask = _client_of(settings.dask_scheduler)
        self._started: WeakSet[Task] = WeakSet()
        with _translated():
            if not self._ask(self._dask.nthreads(asynchronous=True), 2 * _CONNECT):
                raise _no_workers()

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Frees the workers at once after a failure, whose traceback would keep the tasks alive."""
        try:
            yield
        except BaseException:
            self._cancel(self._started)
            raise

    def start(self, name: str, work: Callable[..., Any], inputs: Sequence[Any]) -> list[Task]:
        """Starts `work` on each input: a value, a task, or a list of tasks as its arguments."""
        from cloudpickle import dumps
        from distributed import Future

        def arguments(value: Any) -> list[Any]:
            if isinstance(value, list):
                return value
            return [value if isinstance(value, Future) else dumps(value)]

        group, pickled = f"{name}-{uuid.uuid4().hex}", dumps(work)
        with _translated():
            if len(pickled) > _SENT_WITH_EACH:
                pickled = self._dask.submit(bytes, pickled, key=f"work-{uuid.uuid4().hex}")
            keys = [(group, number) for number in range(len(inputs))]
            calls = [[worker.version(), pickled, *arguments(value)] for value in inputs]
            tasks: list[Task] = self._dask.map(worker.apply, calls, key=keys)
        self._started.update(tasks)
        return tasks

    def gather(self, tasks: Sequence[Task], *, report: bool = False) -> list[Any]:
        """Waits for the answers, or raises the first refusal. `report` makes them the progress."""
        with _translated():
            pending = self._in_background(self._dask.gather(list(tasks), asynchronous=True))
            try:
                self._wait(pending, tasks if report else ())
            except BaseException:
                self._cancel(tasks)
                raise
            answers: list[Any] = pending.result()
        for answer in answers:
            if isinstance(answer, NearkinError):
                raise answer
        return answers

    def _wait(self, pending: concurrent.futures.Future[Any], progress: Sequence[Task]) -> None:
        checked = staffed = time.monotonic()
        checkpoint()
        while not concurrent.futures.wait([pending], _POLL).done:
            checkpoint(sum(task.done() for task in progress) / max(len(progress), 1))
            if (now := time.monotonic()) > checked + 1:
                checked = now
                cluster = self._ask(self._dask.scheduler.identity(n_workers=-1), _PATIENCE)
                if any(found["status"] == "running" for found in cluster["workers"].values()):
                    staffed = now
                elif now > staffed + _PATIENCE:  # long enough for a dead one to be restarted
                    raise _no_workers()

    def _cancel(self, tasks: Iterable[Task]) -> None:
        if self._dask.status == "running":
            self._in_background(self._dask.cancel(list(tasks), asynchronous=True))

    def _ask(self, call: Coroutine[Any, Any, Any], seconds: float) -> Any:
        asking = self._in_background(call)
        try:
            return asking.result(seconds)
        finally:
            asking.cancel()

    def _in_background(self, call: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
        return asyncio.run_coroutine_threadsafe(call, self._dask.loop.asyncio_loop)


def _client_of(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise Unavailable(
            "NEARKIN_DASK_SCHEDULER is set, but Dask is not installed. Install nearkin[dask].",
            code="cluster_unavailable",
        ) from None
    asked = time.monotonic()
    with _connecting, _translated():
        if address not in _clients or _clients[address].status in ("closing", "closed"):
            if _failed_at.get(address, asked) > asked:  # those who queued share one failure
                raise ConnectionError
            try:
                _clients[address] = Client(address, timeout=_CONNECT, set_as_default=False)
            finally:
                _failed_at[address] = time.monotonic()
        return _clients[address]


def _no_workers() -> Unavailable:
    return Unavailable(
        "The Dask scheduler has no workers, or all have paused for lack of memory. Start one with "
        "`dask worker`, and try again.",
        code="cluster_unavailable",
    )


@contextmanager
def _translated() -> Iterator[None]:
    """Turns Dask's errors into ours, without their messages, which can hold addresses and data."""
    from distributed import KilledWorker

    try:
        yield
    except NearkinError:
        raise
    except KilledWorker:
        raise Unavailable(
            "Several Dask workers died on the same part, most likely for lack of memory. Upload "
            "smaller parts, or raise the workers' --memory-limit.",
            code="cluster_failed",
        ) from None
    except Exception as error:
        cause = type(error).__name__
        log.warning("The Dask cluster failed with %s", cause)
        if isinstance(error, OSError | concurrent.futures.CancelledError):
            raise Unavailable(
                "The Dask scheduler is out of reach, and a dataset made of parts needs it. Check "
                "NEARKIN_DASK_SCHEDULER, and try again.",
                code="cluster_unavailable",
            ) from None
        raise Unavailable(
            f"The Dask cluster failed with {cause}. Its log has the cause. The scheduler and "
            "the workers need the same nearkin[dask] as the service.",
            code="cluster_failed",
        ) from None
