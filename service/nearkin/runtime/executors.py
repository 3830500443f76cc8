"""The threads in which requests and jobs run, each set behind a bounded queue."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from typing import TypeVar

from nearkin.errors import Busy
from nearkin.runtime.memory import Budget, Reservation, charging
from nearkin.runtime.tasks import TaskContext, checkpoint, running
from nearkin.settings import Settings

Result = TypeVar("Result")

REQUEST_THREADS = 32  # more than there are cores, so that short requests do not wait for long ones


class Executor:
    """Worker threads, and the queue in front of them."""

    def __init__(self, name: str, threads: int, max_queue: int) -> None:
        self._name = name
        self._size = threads + max_queue
        self._free = threading.Semaphore(self._size)
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix=name)

    def submit(
        self, work: Callable[[], Result], reservation: Reservation, task: TaskContext
    ) -> Future[Result]:
        """Runs `work` in a worker thread, or raises `Busy` if the queue is full."""

        def run() -> Result:
            reservation.working = True
            try:
                with charging(reservation), running(task):
                    checkpoint()
                    return work()
            finally:
                reservation.working = False

        if not self._free.acquire(blocking=False):
            raise Busy(f"{self._size} {self._name} are running or waiting. Try again shortly.")
        future = self._threads.submit(Context().run, run)
        future.add_done_callback(lambda _: self._free.release())
        return future


class Runtime:
    """What the requests of one process share: the memory budget and the executors."""

    def __init__(self, settings: Settings) -> None:
        self.budget = Budget(settings.worker_memory)
        self.requests = Executor("requests", REQUEST_THREADS, settings.max_queue)
        # Nobody waits on the line for a job, so jobs take turns and leave the other threads free.
        self.jobs = Executor("jobs", max(2, settings.worker_threads), settings.max_queue)
