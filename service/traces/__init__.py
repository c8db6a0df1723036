"""From OpenTelemetry's spans to events."""
