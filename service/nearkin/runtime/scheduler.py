"""Decides which work has a thread and memory, by wound-wait (Rosenkrantz et al. 1978).

Work that lacks memory takes it from younger work, and waits for older. So the oldest can always go
on, and no two wait for each other. Work that gives way drops its thread and memory, and is run
again from its start once there is room for the most that it has needed.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from nearkin.errors import Busy, Cancelled, NearkinError
from nearkin.runtime.memory import Budget, Reservation, charging
from nearkin.runtime.tasks import GiveWay, TaskContext, checkpoint, running
from nearkin.runtime.time_slices import TimeSlices
from nearkin.settings import Settings

REQUEST_THREADS = 32  # more than there are cores, so that short requests do not wait for long ones
ALLOWANCE = 2**20  # work that needs no more bytes than this takes none from a budget

_WORTH_KEEPING = 1.0  # seconds of work, beyond which a task waits where it is and does not restart
_STUCK = 5.0  # seconds for which no small prediction should hold its thread


@dataclass(frozen=True, eq=False)
class Queue:
    """Describes a kind of work that has threads of its own."""

    name: str
    threads: int
    budget: Budget


@dataclass(eq=False, kw_only=True)
class Task(Reservation, TaskContext):
    """Holds a piece of work that may be run more than once. Only its last run has an outcome."""

    scheduler: "Scheduler"
    queue: Queue
    work: Callable[[], Any]
    future: Future[Any] = field(default_factory=Future)
    first_began: float = math.inf  # its age counts from here, so work that never ran is youngest
    began: float | None = None  # when the run under way did
    needed: int = 0  # the most that a run has reserved
    advance: int = 0  # what this run holds from its start, until it has reserved that much
    blocker: Future[None] | None = None  # ends when a lock that it needs is released
    promised: bool = False  # younger work is giving way to it
    ended: bool = False

    @property
    def wanted(self) -> int:
        """Gives the bytes that it must hold in order to run."""
        queued = self.began is None and not self.ended
        wanted = self.needed if queued else max(self.reserved, self.advance)
        return wanted if wanted > ALLOWANCE else 0

    @property
    def blocked(self) -> bool:
        """Says whether other work holds a lock that it needs."""
        return bool(self.blocker and not self.blocker.done())

    @property
    def active(self) -> bool:
        """Says whether it is in a thread, and waits for nothing."""
        return self.began is not None and self.wanted <= self.held and not self.blocked

    def grow(self, amount: int, what: str, advice: str = "") -> None:
        """Takes `amount` more bytes, once it is this task's turn."""
        shared = self.scheduler.budget
        with self.scheduler.changed:
            shared.check(self.reserved + amount, what, advice)
            self.reserved += amount
            self.needed = max(self.needed, self.reserved)
            if self.reserved >= self.advance:
                self.advance = 0
            if self.reserved > self.budget.limit:
                self.giving_way = True  # its next run is on the shared budget
            if not self.active or self.giving_way:
                self._wait()

    def shrink(self, reserved: int = 0) -> None:
        """Gives back all but `reserved` bytes."""
        with self.scheduler.changed:
            self.reserved = min(self.reserved, reserved)
            if self.wanted < self.held:
                self.budget.assign(self, self.wanted)
                self.scheduler.dispatch()

    def check(self) -> None:
        """Takes its turn on the cores, and then raises if the work must stop."""
        if self.queue is not self.scheduler.predictions and not self.giving_way:
            self.scheduler.slices.pause()
        super().check()

    def wait_for(self, released: Future[None]) -> None:
        """Waits for a lock's release, while other work uses its turn."""
        released.add_done_callback(lambda _: self.scheduler.dispatch())
        with self.scheduler.changed:
            self.blocker = released
            self._wait()

    def move_to(self, queue: Queue) -> None:
        """Gives way, and runs again in another queue. Call it from the work."""
        self.scheduler.admit(self, queue)
        raise GiveWay

    def cancel(self) -> None:
        """Stops the work at its next checkpoint, or at once if it is not running."""
        with self.scheduler.changed:
            self.cancelled = True
            if idle := self.began is None and not self.ended:
                self.scheduler.withdraw(self)
            self.scheduler.dispatch()
        if idle:
            self.future.set_exception(Cancelled("The work was cancelled."))

    def _wait(self) -> None:
        """Returns once the task may go on, or raises `GiveWay`. Hold the scheduler's lock."""
        self.scheduler.dispatch()
        while not (self.active or self.cancelled or self.giving_way):
            now = time.monotonic()
            if self.promised or now - (self.began or now) > _WORTH_KEEPING:
                deadline = self.deadline
                self.scheduler.changed.wait()
                self.deadline = deadline + time.monotonic() - now
            else:
                self.giving_way = True
        super().check()


class Scheduler:
    """Shares the threads and the memory of one process among its requests and jobs."""

    def __init__(self, settings: Settings) -> None:
        limit = settings.worker_memory
        self.budget = Budget(limit)
        self.changed = self.budget.changed
        self.requests = Queue("requests", REQUEST_THREADS, self.budget)
        # Nobody waits on the line for a job, so jobs take turns and leave the other threads free.
        self.jobs = Queue("jobs", max(2, settings.worker_threads), self.budget)
        # Most of what a small prediction reserves is a model and its index, bound for the cache.
        own = Budget(min(limit, max(limit // 8, 2**25)))
        self.predictions = Queue("predictions", REQUEST_THREADS, own)
        self.queues = self.predictions, self.requests, self.jobs
        self.slices = TimeSlices(settings.worker_threads)
        self._max_queue, self._max_time = settings.max_queue, settings.max_time
        self._tasks: list[Task] = []
        most = sum(queue.threads + settings.max_queue for queue in self.queues)
        self._threads = ThreadPoolExecutor(most, thread_name_prefix="work")  # started on demand

    def submit(self, queue: Queue, work: Callable[[], Any]) -> Task:
        """Queues `work`, or raises `Busy` if the queue is full.

        After a success, the task holds its memory until the caller calls `shrink`.
        """
        task = Task(
            budget=queue.budget, scheduler=self, queue=queue, work=work, max_time=self._max_time
        )
        task.future.set_running_or_notify_cancel()  # only `Task.cancel` can stop it
        with self.changed:
            self.admit(task, queue)
            self._tasks.append(task)
            self.dispatch()
        return task

    def admit(self, task: Task, queue: Queue) -> None:
        """Gives a task a place in a queue, or raises `Busy`."""
        with self.changed:
            if (count := len(self._tasks_in(queue))) >= queue.threads + self._max_queue:
                raise Busy(f"{count} {queue.name} are running or waiting. Try again shortly.")
            task.queue = queue

    def withdraw(self, task: Task) -> None:
        """Takes a task out of its queue for good. Hold `changed`."""
        self._tasks.remove(task)
        task.ended = True

    def count(self, queue: Queue) -> tuple[int, int]:
        """Counts a queue's running tasks, and those that wait for a thread, memory or a lock."""
        with self.changed:
            active = [task.active for task in self._tasks_in(queue)]
        return sum(active), len(active) - sum(active)

    def can_predict(self) -> bool:
        """Says whether a small prediction would be accepted, and soon have a thread."""
        queue, long_ago = self.predictions, time.monotonic() - _STUCK
        with self.changed:
            tasks = self._tasks_in(queue)
            stuck = sum(task.active and (task.began or 0) < long_ago for task in tasks)
        return stuck < queue.threads and len(tasks) < queue.threads + self._max_queue

    def dispatch(self) -> None:
        """Hands free threads and memory to the tasks that wait, oldest first."""
        with self.changed:
            self._tasks.sort(key=lambda task: task.first_began)
            free = {queue.budget: queue.budget.limit - queue.budget.held for queue in self.queues}
            active = Counter(task.queue for task in self._tasks if task.active)
            for task in self._tasks:
                if task.active or task.blocked or task.giving_way:
                    continue
                if task.began is None and active[task.queue] >= task.queue.threads:
                    continue
                more = task.wanted - task.held
                if more <= max(free[task.budget], 0):
                    self._grant(task)
                    active[task.queue] += 1
                    free[task.budget] -= more
                else:
                    task.promised = self._make_room(task, more - free[task.budget])
                    free[task.budget] -= more * task.promised  # which no younger task may take
            self.changed.notify_all()

    def _grant(self, task: Task) -> None:
        task.budget.assign(task, task.wanted)
        task.promised = False
        if task.began is None:
            task.began, task.advance = time.monotonic(), task.needed
            task.first_began = min(task.first_began, task.began)
            task.deadline = task.began + (self._max_time or math.inf)
            self._threads.submit(Context().run, self._run, task)

    def _make_room(self, task: Task, lack: int) -> bool:
        """Tells others to give way, if that would free `lack` bytes, and says whether it would."""
        chosen = []
        for other in self._victims(task):
            chosen.append(other)
            if (lack := lack - other.held) <= 0:
                for victim in chosen:
                    victim.giving_way = True
                return True
        return False

    def _victims(self, task: Task) -> Iterator[Task]:
        """Lists who may lose memory to a task. One that waits for a lock may be waiting for it."""
        holders = [t for t in reversed(self._tasks) if t.held and t.budget is task.budget]
        for other in sorted(holders, key=lambda other: not other.giving_way):
            if other.first_began > task.first_began or other.blocked:
                yield other

    def _run(self, task: Task) -> None:
        result, again = None, False
        failure: BaseException | None = None
        self.slices.begin()
        try:
            with charging(task), running(task):
                checkpoint()
                result = task.work()
        except GiveWay:
            failure, again = Cancelled("The work was cancelled."), True
        except NearkinError as error:
            failure = error.with_traceback(None)  # whose frames would keep the work's arrays alive
            failure.__cause__ = failure.__context__ = None  # and so would theirs
        except BaseException as error:
            failure = error
        with self.changed:
            again &= not task.cancelled
            task.began, task.advance, task.giving_way, task.promised = None, 0, False, False
            task.reserved = 0 if failure else task.reserved
            task.budget.assign(task, min(task.held, task.reserved))
            if again:
                fits = task.needed <= task.queue.budget.limit
                task.budget = task.queue.budget if fits else self.budget
            else:
                self.withdraw(task)
            self.dispatch()
        if not failure:
            task.future.set_result(result)
        elif not again:
            task.future.set_exception(failure)

    def _tasks_in(self, queue: Queue) -> list[Task]:
        return [task for task in self._tasks if task.queue is queue]
