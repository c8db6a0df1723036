"""Carries on the OpenTelemetry trace of an agent that has one. It imports and exports nothing for that."""

import sys


def traceparent() -> str | None:
    """The current span, as the W3C header has it."""
    # A module that another thread is still importing may not have the function yet.
    current = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current is None or not (span := current().get_span_context()).is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
