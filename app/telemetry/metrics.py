"""Prometheus metrics. Labels hold only configured model names and fixed words, so their number is bounded."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from app.gateway.records import Record

# Set by `carrot serve --workers N` before the workers start, so that any of them can report for all.
WORKERS_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"carrot_{name}", description, labels, registry=registry)

        # Looking a label up costs more than counting, so each is kept.
        self._requests = cache(counter("requests", "Requests that were planned", "model", "status").labels)
        self._attempts = cache(counter("attempts", "Calls to upstreams", "model", "outcome").labels)
        self._tokens = cache(counter("tokens", "Tokens of all attempts", "model", "kind").labels)
        self._dollars = cache(counter("cost_dollars", "Cost of all attempts", "model").labels)
        self._errors = cache(counter("errors", "Errors returned to callers", "status").labels)
        seconds = Histogram(
            "carrot_request_seconds", "Time to the last byte", ["model"], buckets=_SECONDS, registry=registry
        )
        self._seconds = cache(seconds.labels)

    def count_request(self, record: Record) -> None:
        model = record.attempts[-1].model if record.attempts else ""
        self._requests(model, record.status).inc()
        self._seconds(model).observe(record.seconds)
        for attempt in record.attempts:
            self._attempts(attempt.model, attempt.outcome).inc()
            if usage := attempt.usage:
                self._tokens(attempt.model, "input").inc(usage.input_tokens)
                self._tokens(attempt.model, "output").inc(usage.output_tokens)
                self._dollars(attempt.model).inc(attempt.cost)

    def count_error(self, status: int) -> None:
        self._errors(status).inc()

    def exposition(self) -> bytes:
        if WORKERS_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        of_all_workers = CollectorRegistry()
        MultiProcessCollector(of_all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(of_all_workers)
