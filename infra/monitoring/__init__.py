"""Logs, traces and the metrics port of a process, and the files for Prometheus and Grafana."""

from prometheus_client import start_http_server
from prometheus_client.registry import Collector

from mnemolog.infra.monitoring.logs import start_logging
from mnemolog.infra.settings import Settings
from mnemolog.schemas.errors import SetupRequired
from mnemolog.sinks import tracing


def start_monitoring(settings: Settings, role: str) -> None:
    start_logging(settings.monitoring.log_format == "json")
    if settings.monitoring.otlp_url is not None:
        tracing.start(settings.monitoring.otlp_url, f"mnemolog-{role}")


def expose(settings: Settings, collector: Collector, port: int | None) -> None:
    if port is not None:
        try:
            start_http_server(port, settings.service.host, collector)
        except OSError as error:
            raise SetupRequired(f"Cannot serve metrics on port {port}: {error.strerror}.") from None
