"""The HTTP clients: their calls, and how a request is sent and retried."""
