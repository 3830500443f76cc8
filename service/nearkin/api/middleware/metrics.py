"""Prometheus metrics. With several workers, each counts in a file and a scrape adds them up."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)


class Metrics:
    """Counts and times the requests."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        if shared:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        own = None if shared else self._registry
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

    def text(self) -> bytes:
        """Writes the metrics in Prometheus's text format."""
        return generate_latest(self._registry)
