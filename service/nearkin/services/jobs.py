"""Long work that goes on after its request has been answered.

A job runs in the process that accepted it, which alone writes its state, and keeps rewriting it as
a heartbeat. Any replica reads that state, and cancels the job by storing a request beside it.
"""

import itertools
import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from nearkin.errors import Cancelled, Conflict, Fault, NearkinError, NotFound
from nearkin.runtime.memory import reserve
from nearkin.runtime.scheduler import Scheduler, Task
from nearkin.store import Damaged, Page, Store
from nearkin.store.repository import check_page_token

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
State = dict[str, Any]

_POLL_INTERVAL = 0.25  # seconds between checks of a running job's progress and cancellation
_WRITE_INTERVAL = 1.0  # seconds between writes of a job's state, as some buckets allow no more
_HEARTBEAT_INTERVAL = 2.0  # seconds
_HEARTBEAT_TIMEOUT = 10.0  # seconds without one, after which the process counts as dead
_OVERLAP = 4  # calls to the store for one job that may be under way, or stalled, at once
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
    task: Task
    state: State
    ending: threading.Lock = field(default_factory=threading.Lock)
    stored: State | None = None  # the state last sent to the store
    written_at: float = field(default_factory=time.monotonic)  # when a write last began or ended
    syncs: list[float] = field(default_factory=list)  # when each of those under way began

    def current(self) -> State:
        state, task = self.state, self.task
        status = "running" if task.active or task.ended else "queued"
        live = {"status": status, "progress": round(min(task.progress, 0.99), 3)}
        return state | live if _is_active(state) else state


class JobRunner:
    """Runs this process's jobs, and reports on and cancels those of any replica."""

    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        self.ended: Counter[str] = Counter()  # this process's jobs, by their last status
        self._scheduler = scheduler
        self._records = store.jobs
        self._own: dict[str, _Job] = {}  # until their outcome is stored
        self._closed = threading.Event()
        threading.Thread(target=self._monitor, name="jobs", daemon=True).start()

    def start(
        self, work: Callable[[], JobResult], route: str, on_end: Callable[[], None] = lambda: None
    ) -> State:
        """Queues the work and returns its state. `on_end` is called once it will not run again."""
        id, now = secrets.token_hex(16), datetime.now(UTC).isoformat(timespec="milliseconds")
        queued = {"job_id": id, "status": "queued", "progress": 0.0}
        queued |= {"route": route, "created_at": now}
        task = self._scheduler.submit(self._scheduler.jobs, lambda: self._run(id, work))
        task.future.add_done_callback(lambda _: task.shrink())
        task.future.add_done_callback(lambda _: on_end())
        job = _Job(id, task, queued)
        job.syncs.append(began := time.monotonic())
        self._own[id] = job
        try:
            self._write(job)
        except NearkinError:
            job.task.cancel()
            task.future.add_done_callback(lambda _: self._discard(job))
            raise
        finally:
            job.syncs.remove(began)
        task.future.add_done_callback(lambda future: self._finish(job, future))
        return queued

    def describe(self, id: str) -> State:
        """Returns a job's status, progress and any error, or raises `NotFound`."""
        return _shown(self._state(id), ("status", "code", "detail"))

    def page(self, size: int, token: str | None = None, *, active: bool = False) -> Page:
        """Lists the jobs of all replicas in order of id, or only those queued or running.

        An error's `detail` is left out, since it may quote the caller's data.
        """
        check_page_token(token)
        ids = self._records.ids(token or "", time.time() - _HEARTBEAT_TIMEOUT if active else 0.0)
        jobs = list(itertools.islice(self._summaries(ids, active), size + 1))
        return Page(jobs[:size], jobs[size - 1]["job_id"] if len(jobs) > size else None)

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
            job.task.cancel()
        if ended:
            self._own.pop(id, None)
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
            job.task.cancel()

    def _summaries(self, ids: Iterable[str], active: bool) -> Iterator[State]:
        for id in ids:
            try:
                state = self._state(id)
            except NotFound:
                continue  # deleted meanwhile
            except Damaged:
                if not active:
                    yield {"job_id": id, "damaged": True}
            else:
                if _is_active(state) or not active:
                    yield _shown(state, ("status", "code"))

    def _state(self, id: str) -> State:
        state = self._last_state(id)
        # A cancellation outranks a late success, so that a cancelled job stays cancelled.
        if self._records.is_cancelled(id):
            return state | {"status": "cancelled", "error": None}
        return state

    def _last_state(self, id: str) -> State:
        job, (state, age) = self._own.get(id), self._records.get(id)
        if _is_active(state) and job:
            return job.current()
        if _is_active(state) and age > _HEARTBEAT_TIMEOUT:
            return state | {"status": "failed", "error": _error_to_json(_LOST)}
        return state

    def _run(self, id: str, work: Callable[[], JobResult]) -> State:
        body, headers = work()
        self._records.put_result(id, body)
        return {"progress": 1.0, "size": len(body), "headers": dict(headers)}

    def _finish(self, job: _Job, future: Future[State]) -> None:
        error = future.exception()
        if isinstance(error, Cancelled):
            self._end(job, status="cancelled")
        elif isinstance(error, NearkinError):
            self._end(job, status="failed", error=_error_to_json(error))
        elif error:
            log.error("Job %s failed", job.id, exc_info=error)
            unexpected = NearkinError("See the service's log.")
            self._end(job, status="failed", error=_error_to_json(unexpected))
        else:
            self._end(job, status="succeeded", **future.result())

    def _end(self, job: _Job, **change: Any) -> None:
        """Stores the job's first outcome before it shows it, or else leaves that to `_sync`."""
        with job.ending:
            if _is_active(job.state):
                outcome = job.current() | change
                self.ended[outcome["status"]] += 1
                try:
                    self._records.put_outcome(job.id, outcome)
                    self._own.pop(job.id, None)
                except NearkinError as error:
                    log.warning("The end of job %s must wait: %s", job.id, error.detail)
                    job.written_at = time.monotonic()
                job.state = outcome

    def _discard(self, job: _Job) -> None:
        """Clears up after a job whose caller was refused, and so never learnt its id."""
        self._own.pop(job.id, None)
        with suppress(NearkinError):
            self._records.delete(job.id)

    def _monitor(self) -> None:
        """Syncs each job in a thread of its own, so that a stalled call delays no heartbeat."""
        while not self._closed.wait(_POLL_INTERVAL):
            for job in list(self._own.values()):
                now, syncs = time.monotonic(), list(job.syncs)
                if len(syncs) >= _OVERLAP or (syncs and now - syncs[-1] < _HEARTBEAT_INTERVAL):
                    continue
                changed = _is_active(job.state) and job.current() != job.stored
                write = now - job.written_at > (_WRITE_INTERVAL if changed else _HEARTBEAT_INTERVAL)
                if write or job.task.active:
                    job.syncs.append(now)
                    threading.Thread(target=self._sync, args=(job, now, write), daemon=True).start()

    def _sync(self, job: _Job, began: float, write: bool) -> None:
        try:
            if write:
                self._write(job)
            if self._records.is_cancelled(job.id):
                job.task.cancel()
        except NearkinError as error:
            log.warning("Job %s could not reach the store: %s", job.id, error.detail)
        finally:
            job.syncs.remove(began)

    def _write(self, job: _Job) -> None:
        job.written_at, job.stored = time.monotonic(), (state := job.current())
        try:
            if _is_active(state):
                self._records.put(job.id, state)
                if job.id not in self._own and not self._records.has_outcome(job.id):
                    self._records.delete(job.id)  # its end and its deletion overtook this write
            elif job.id in self._own:
                self._records.put_outcome(job.id, state)
                self._own.pop(job.id, None)
        finally:
            job.written_at = time.monotonic()


def _shown(state: State, error_fields: Iterable[str]) -> State:
    """Picks what callers see. A job that an earlier version stored has no route or time."""
    names = ("job_id", "status", "progress", "route", "created_at")
    shown = {name: state[name] for name in names if name in state}
    if error := state.get("error"):
        shown["error"] = {name: error[name] for name in error_fields}
    return shown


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
