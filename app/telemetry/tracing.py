"""OpenTelemetry spans under the GenAI conventions. Imported only when an OTLP endpoint is set."""

import os
from collections.abc import Mapping

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from app.gateway.records import ANSWERED, Attempt, Record
from app.storage.ids import time_of
from app.upstreams.deployment import Deployment
from config.capabilities import provider_of

_PROVIDER_NAMES = {"azure": "azure.ai.openai", "google": "gcp.gemini"}


class Tracing:
    """Spans are made from the record once a request is over."""

    def __init__(self) -> None:
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "carrot-gateway")})
        self._provider = TracerProvider(resource=resource)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("carrot-gateway")

    def trace(self, record: Record, traceparent: str | None, deployments: Mapping[str, Deployment]) -> None:
        started = time_of(record.id)
        parent = TraceContextTextMapPropagator().extract({"traceparent": traceparent or ""})
        attributes: dict[str, str | float] = {
            "carrot.request_id": record.id,
            "carrot.key": record.caller,
            "carrot.reason": record.plan.reason,
            "carrot.cost_weight": record.plan.decision.cost_weight,
        }
        request = self._tracer.start_span(
            "route", parent, SpanKind.SERVER, attributes, start_time=_nanoseconds(started)
        )
        for attempt in record.attempts:
            deployment = deployments[attempt.model]
            span = self._tracer.start_span(
                f"chat {deployment.settings.upstream_name}",
                set_span_in_context(request),
                SpanKind.CLIENT,
                _attributes(attempt, deployment),
                start_time=_nanoseconds(started + attempt.began),
            )
            if attempt.outcome != ANSWERED:
                span.set_attribute("error.type", str(attempt.outcome))
                span.set_status(StatusCode.ERROR)
            span.end(_nanoseconds(started + attempt.ended))
        if record.status != ANSWERED:
            request.set_status(StatusCode.ERROR)
        request.end(_nanoseconds(started + record.seconds))

    def close(self) -> None:
        self._provider.shutdown()


def _attributes(attempt: Attempt, deployment: Deployment) -> dict[str, str | float]:
    provider = provider_of(deployment.settings) or "openai"
    attributes: dict[str, str | float] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": deployment.settings.upstream_name,
        "carrot.model": attempt.model,
        "carrot.cost": attempt.cost,
    }
    if usage := attempt.usage:
        attributes["gen_ai.usage.input_tokens"] = usage.input_tokens
        attributes["gen_ai.usage.output_tokens"] = usage.output_tokens
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read_tokens
        attributes["gen_ai.usage.reasoning.output_tokens"] = usage.reasoning_tokens
    return attributes


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
