"""Long work that goes on after its request has been answered.

A job runs in the process that accepted it, which alone writes its state, and keeps rewriting it as
a heartbeat. Any replica reads that state, and cancels the job by storing a request beside it.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nearkin.errors import Cancelled, Conflict, Fault, NearkinError
from nearkin.runtime.executors import Executor
from nearkin.runtime.memory import Reservation, reserve
from nearkin.runtime.tasks import TaskContext
from nearkin.store import Damaged, Store

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
State = dict[str, Any]

_POLL_INTERVAL = 0.25  # seconds between checks of a running job's progress and cancellation
_HEARTBEAT_INTERVAL = 2.0  # seconds
_HEARTBEAT_TIMEOUT = 10.0  # seconds without one, after which the process counts as dead
_LOST = Conflict(
    "The process that ran the job has stopped. Send the request again.", code="job_lost"
)

log = logging.getLogger(__name__)


class JobResult(NamedTuple):
    """Holds the reply that the call would have had without `async`."""

    body: bytes
    headers: Mapping[str, str]


@dataclass(eq=False)
class _Job:
    id: str
    reservation: Reservation
    state: State
    task: TaskContext = field(default_factory=TaskContext)
    future: Future[None] | None = None
    writing: threading.Lock = field(default_factory=threading.Lock)


class JobRunner:
    """Runs this process's jobs, and reports on and cancels those of any replica."""

    def __init__(self, store: Store, executor: Executor) -> None:
        self._executor = executor
        self._records = store.jobs
        self._own: dict[str, _Job] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._monitor, name="jobs", daemon=True).start()

    def start(self, reservation: Reservation, work: Callable[[], JobResult]) -> State:
        """Queues the work and returns its state. From then on, the job owns the reservation."""
        id = secrets.token_hex(16)
        job = _Job(id, reservation, {"job_id": id, "status": "queued", "progress": 0.0})
        with job.writing:
            job.future = self._executor.submit(lambda: self._run(job, work), reservation, job.task)
            self._own[id] = job
            queued = job.state
        job.future.add_done_callback(lambda future: self._finish(job, future))
        try:
            self._write(job)
        except NearkinError:
            self._stop(job)
            raise
        return queued

    def describe(self, id: str) -> State:
        """Returns a job's status, progress and any error, or raises `NotFound`."""
        state = self._state(id)
        shown = {name: state[name] for name in ("job_id", "status", "progress")}
        if error := state.get("error"):
            shown["error"] = {name: error[name] for name in ("status", "code", "detail")}
        return shown

    def result(self, id: str) -> JobResult:
        """Returns a job's reply. Raises what its work raised, or a `Conflict` until it ends."""
        state = self._state(id)
        if state["status"] == "succeeded":
            reserve(state["size"], "The job's result")
            return JobResult(self._records.result(id), state["headers"])
        if state["status"] == "failed":
            raise _error_from_json(state["error"])
        if state["status"] == "cancelled":
            raise Cancelled("The job was cancelled, so it has no result.")
        raise Conflict(
            f"The job is still {state['status']}. Ask again once /jobs/{id} says succeeded.",
            code="not_finished",
        )

    def delete(self, id: str) -> None:
        """Cancels a job that is queued or running, and deletes one that has ended."""
        try:
            ended = not _is_active(self._last_state(id))
        except Damaged:
            ended = True
        if job := self._own.get(id):
            self._stop(job)
        if ended:
            self._records.delete(id)
        else:
            self._records.cancel(id)

    def drain(self, seconds: float) -> None:
        """Waits up to `seconds` for this process's jobs, and then fails the rest."""
        deadline = time.monotonic() + seconds
        while self._own and time.monotonic() < deadline:
            time.sleep(0.05)
        self._closed.set()
        for job in list(self._own.values()):
            self._end(job, status="failed", error=_error_to_json(_LOST))
            self._stop(job)

    def _state(self, id: str) -> State:
        state = self._last_state(id)
        # A cancellation outranks a late success, so that a cancelled job stays cancelled.
        if self._records.is_cancelled(id):
            return {"job_id": id, "status": "cancelled", "progress": state["progress"]}
        return state

    def _last_state(self, id: str) -> State:
        state = self._records.get(id)
        if (
            _is_active(state)
            and id not in self._own
            and time.time() - state["beat"] > _HEARTBEAT_TIMEOUT
        ):
            return state | {"status": "failed", "error": _error_to_json(_LOST)}
        return state

    def _run(self, job: _Job, work: Callable[[], JobResult]) -> None:
        self._write(job, status="running")
        body, headers = work()
        self._records.put_result(job.id, body)
        self._write(job, status="succeeded", progress=1.0, size=len(body), headers=dict(headers))

    def _finish(self, job: _Job, future: Future[None]) -> None:
        job.reservation.shrink()
        error = Cancelled("") if future.cancelled() else future.exception()
        if isinstance(error, Cancelled):
            self._end(job, status="cancelled")
        elif isinstance(error, NearkinError):
            self._end(job, status="failed", error=_error_to_json(error))
        elif error:
            log.error("Job %s failed", job.id, exc_info=error)
            self._end(
                job, status="failed", error=_error_to_json(NearkinError("See the service's log."))
            )
        del self._own[job.id]

    def _end(self, job: _Job, **change: Any) -> None:
        try:
            self._write(job, **change)
        except NearkinError as error:  # with no more heartbeats, it will read as failed
            log.warning("The end of job %s could not be stored: %s", job.id, error.detail)

    def _write(self, job: _Job, **change: Any) -> None:
        with job.writing:
            if _is_active(job.state):
                progress = round(min(job.task.progress, 0.99), 3)
                state = job.state | {"progress": progress, "beat": time.time()} | change
                self._records.put(job.id, state)
                job.state = state

    def _stop(self, job: _Job) -> None:
        job.task.cancelled = True
        if job.future:
            job.future.cancel()

    def _monitor(self) -> None:
        while not self._closed.wait(_POLL_INTERVAL):
            for job in list(self._own.values()):
                try:
                    self._poll(job)
                except NearkinError as error:
                    log.warning("Job %s could not reach the store: %s", job.id, error.detail)

    def _poll(self, job: _Job) -> None:
        due = time.time() - job.state.get("beat", 0.0) > _HEARTBEAT_INTERVAL
        if not (due or job.state["status"] == "running"):
            return
        if self._records.is_cancelled(job.id):
            self._stop(job)
        elif due or job.task.progress >= job.state["progress"] + 0.01:
            self._write(job)


def _is_active(state: State) -> bool:
    return state["status"] in ("queued", "running")


def _error_to_json(error: NearkinError) -> State:
    faults = [[list(fault.loc), fault.msg] for fault in error.faults[:100]]
    return {"status": error.status, "code": error.code, "detail": error.detail, "faults": faults}


def _error_from_json(stored: State) -> NearkinError:
    faults = [Fault(tuple(loc), msg) for loc, msg in stored["faults"]]
    error = NearkinError(stored["detail"], code=stored["code"], faults=faults)
    error.status = stored["status"]
    return error
