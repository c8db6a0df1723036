"""An agent that knows only OpenTelemetry. Two variables send its turns to mnemolog.

mnemolog up --detach && eval "$(mnemolog env)"
export OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=$MNEMOLOG_URL/v1/traces
export OTEL_EXPORTER_OTLP_TRACES_HEADERS=Authorization=Bearer%20$MNEMOLOG_API_KEY
python examples/traced_agent.py    # needs mnemolog[otel]
mnemolog recall "Where does she live?" --user alice
"""

import json

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("agent")

history = []
for asked, answered in [("I live in Oslo", "By the fjord?"), ("Yes, and I sail on Sundays", "Fair winds!")]:
    # An instrumentation library writes such a span around each call to a model.
    with tracer.start_as_current_span("chat", attributes={"user.id": "alice"}) as span:
        history.append({"role": "user", "parts": [{"type": "text", "content": asked}]})
        span.set_attribute("gen_ai.input.messages", json.dumps(history))
        history.append({"role": "assistant", "parts": [{"type": "text", "content": answered}]})
        span.set_attribute("gen_ai.output.messages", json.dumps(history[-1:]))
provider.shutdown()
