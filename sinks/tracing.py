"""OpenTelemetry traces. Nothing is imported or made until `start` is called.

A span has no attribute that a caller chose, and an error leaves no message on it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mnemolog.schemas.errors import SetupRequired

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer

HEADER = "traceparent"

_tracer: "Tracer | None" = None


def start(url: str, service_name: str) -> None:
    global _tracer
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise SetupRequired('monitoring.otlp_url needs the extra: install "mnemolog[otel]".') from None
    # Not the global provider: other libraries' spans may have users' text.
    provider = TracerProvider(resource=Resource.create({"service.name": service_name}))
    exporter = OTLPSpanExporter(url.removesuffix("/v1/traces") + "/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1000))
    _tracer = provider.get_tracer("mnemolog")


@contextmanager
def serving(parent: bytes | None) -> Iterator["Span | None"]:
    """The span of an HTTP request. The records that are sent inside it carry it on."""
    if _tracer is None:
        yield None
        return
    from opentelemetry.trace import SpanKind

    with _tracer.start_as_current_span(
        "request", _context(parent), SpanKind.SERVER, record_exception=False, set_status_on_exception=False
    ) as span:
        yield span


def headers() -> list[tuple[str, str | bytes | None]]:
    """For a Kafka record that is sent now."""
    if _tracer is None:
        return []
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return [(HEADER, carrier[HEADER])] if HEADER in carrier else []


def handled(processor: str, parents: Iterable[bytes | None], started_ns: int) -> None:
    """A batch has just ended: one span for each trace that had a record in it."""
    if _tracer is None:
        return
    from opentelemetry.trace import SpanKind

    for parent in filter(None, set(parents)):
        _tracer.start_span(processor, _context(parent), SpanKind.CONSUMER, start_time=started_ns).end()


def _context(parent: bytes | None) -> "Context":
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract({HEADER: parent.decode("latin-1")} if parent else {})
