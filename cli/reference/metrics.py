"""The table of metrics."""

from prometheus_client.metrics import MetricWrapperBase

from mnemolog.sinks import metrics

_ENDINGS = {"counter": ("_total",), "gauge": ("",), "histogram": ("_bucket", "_count", "_sum")}


def _all() -> list[tuple[str, str, tuple[str, ...], str]]:
    found = (each for each in vars(metrics).values() if isinstance(each, MetricWrapperBase))
    return [
        (one.name, one.type, each._labelnames, one.documentation) for each in found for one in each.describe()
    ]


def series() -> dict[str, tuple[str, ...]]:
    """Each name that a query may use, with its labels."""
    return {name + ending: labels for name, kind, labels, _ in _all() for ending in _ENDINGS[kind]}


def metrics_table() -> str:
    rows = (
        f"| `{name}{'_total' * (kind == 'counter')}` | {kind} | {', '.join(labels)} | {meaning} |"
        for name, kind, labels, meaning in _all()
    )
    return "\n".join(("| Metric | Type | Labels | Meaning |", "|---|---|---|---|", *rows, ""))
