"""Prometheus metrics. With several workers, each counts in a file and a scrape adds them up."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.responses import Response

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)


class Metrics:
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
        labels = method, route, status
        if labels not in self._series:  # `labels()` takes longer than the counting
            self._series[labels] = (
                self._requests.labels(*labels),
                self._durations.labels(*labels[:2]),
            )
        requests, durations = self._series[labels]
        requests.inc()
        durations.observe(seconds)

    def reply(self) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
