"""Prometheus metrics. With several workers, each counts in a file and a scrape adds them up."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from nearkin.runtime.scheduler import Scheduler
from nearkin.services.jobs import JobRunner
from nearkin.store import Store

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
_SAMPLING = 1.0  # seconds by which a scrape may lag behind the other workers
_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


class Metrics:
    """Counts and times the requests, and reports the state of the scheduler and the store."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._shared = shared = _FOLDER in os.environ
        if shared:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._own = own = None if shared else self._registry
        self._requests = Counter(
            "nearkin_requests", "Requests answered.", ["method", "route", "status"], registry=own
        )
        self._durations = Histogram(
            "nearkin_request_duration_seconds",
            "Time from a request's headers to the end of its reply.",
            ["method", "route"],
            registry=own,
            buckets=_BUCKETS,
        )
        self._series: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self._state: _State | None = None

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        """Records one request that has ended."""
        labels = method, route, status
        if labels not in self._series:  # `labels()` takes longer than the counting
            self._series[labels] = (
                self._requests.labels(*labels),
                self._durations.labels(*labels[:2]),
            )
        requests, durations = self._series[labels]
        requests.inc()
        durations.observe(seconds)

    @contextmanager
    def following(self, scheduler: Scheduler, jobs: JobRunner, store: Store) -> Iterator[None]:
        """Reports on these for as long as the block lasts."""
        self._state = state = _State(self._own, scheduler, jobs, store)
        ended = threading.Event()

        def keep_sampling() -> None:
            while not ended.wait(_SAMPLING):
                state.sample()

        if self._shared:  # another worker may answer the scrape
            state.sample()
            threading.Thread(target=keep_sampling, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def text(self) -> bytes:
        """Writes the metrics in Prometheus's text format."""
        if self._state:
            self._state.sample(scraped=True)
        if self._shared:
            _forget_dead_workers()
        return generate_latest(self._registry)


class _State:
    """Copies one worker's state into metrics."""

    def __init__(
        self, own: CollectorRegistry | None, scheduler: Scheduler, jobs: JobRunner, store: Store
    ) -> None:
        self._scheduler, self._jobs, self._store = scheduler, jobs, store
        summed = partial(Gauge, namespace="nearkin", registry=own, multiprocess_mode="livesum")
        latest = partial(summed, multiprocess_mode="mostrecent")
        counter = partial(Counter, namespace="nearkin", registry=own)
        self._running = summed("work_running", "Work that has a thread.", ["queue"])
        self._waiting = summed("queue_length", "Work that waits for its turn.", ["queue"])
        self._reserved = summed("memory_reserved_bytes", "Memory that work holds.")
        self._active = summed("jobs", "Jobs under way.", ["state"])
        self._ended = counter("jobs_ended", "Jobs that have ended.", ["state"])
        self._used = latest("store_bytes", "Bytes in the store.")
        self._hits = counter("cache_hits", "Models and datasets found in memory.")
        self._misses = counter("cache_misses", "Models and datasets loaded from the store.")
        latest("memory_limit_bytes", "NEARKIN_MAX_MEMORY.").set(store.settings.max_memory)
        latest("store_limit_bytes", "NEARKIN_MAX_STORE.").set(store.settings.max_store)
        if own:  # with several workers it is absent until it is set
            self._used.set(math.nan)
        self._counted: dict[Counter, int] = {}
        self._sampling = threading.Lock()

    def sample(self, scraped: bool = False) -> None:
        """Sets each metric. Only a scrape asks for the store's size, which may start a count."""
        scheduler, store = self._scheduler, self._store
        with self._sampling:
            counts = {queue: scheduler.count(queue) for queue in scheduler.queues}
            for queue, (running, waiting) in counts.items():
                self._running.labels(queue.name).set(running)
                self._waiting.labels(queue.name).set(waiting)
            for state, count in zip(("running", "queued"), counts[scheduler.jobs], strict=True):
                self._active.labels(state).set(count)
            self._reserved.set(scheduler.budget.held + scheduler.predictions.budget.held)
            totals = {self._hits: store.cache_hits, self._misses: store.cache_misses}
            for state in ("succeeded", "failed", "cancelled"):
                totals[self._ended.labels(state)] = self._jobs.ended[state]
            for counter, total in totals.items():
                counter.inc(total - self._counted.get(counter, 0))
            self._counted = totals
            if scraped and (used := store.bytes_used) is not None:
                self._used.set(used)


def _forget_dead_workers() -> None:
    """Drops the gauges of workers that were killed, whose work is gone with them."""
    for file in Path(os.environ[_FOLDER]).glob("gauge_livesum_*.db"):
        try:
            os.kill(pid := int(file.stem.rpartition("_")[2]), 0)
        except (ProcessLookupError, PermissionError):
            with suppress(FileNotFoundError):  # another scrape was first
                mark_process_dead(pid)  # type: ignore[no-untyped-call]
