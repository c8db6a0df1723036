"""Every metric, in one place. No label ever has a user's id or text, or a tenant's name."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SLOW_QUERY_SECONDS = 0.25
_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.3, 1, 3, 10, 60)

# What this process counts. The service's processes count into files, which a scrape adds up.
PROCESS = CollectorRegistry()
ProcessCollector(registry=PROCESS)
# What the service reads from the stores when it is scraped. Every instance gives the same values.
DEPLOYMENT = CollectorRegistry()


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="mnemolog", registry=PROCESS)


def _seconds(name: str, meaning: str, *labels: str) -> Histogram:
    return Histogram(name, meaning, labels, namespace="mnemolog", registry=PROCESS, buckets=_SECONDS)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(name, meaning, labels, namespace="mnemolog", registry=DEPLOYMENT)


requests = _seconds(
    "request_seconds", "HTTP requests, among them writes and recalls.", "method", "route", "status"
)
recalls = _counter("recalls_total", "Answered recalls: `hit`, `empty` or `degraded`.", "result")
vector_searches = _seconds("vector_search_seconds", "Searches in Milvus.")
candidates = _counter(
    "vector_candidates_total",
    "Milvus's hits: `current`, or `stale` and so dropped on Postgres's word.",
    "state",
)
cache_reads = _counter("cache_reads_total", "Recall's reads of a cache: `hit` or `miss`.", "cache", "result")
feedback = _counter("feedback_total", "Recalls with feedback: `useful`, `wrong` or `unused`.", "verdict")
rejected_spans = _counter(
    "rejected_spans_total", "Spans with messages that `POST /v1/traces` could not take."
)

events = _counter(
    "events_total", "Decided events by outcome, `conflict` and `quarantined` among them.", "status"
)
delays = _seconds(
    "delay_seconds", "From the arrival of a batch's first record in Kafka until it is handled.", "processor"
)
batches = _seconds("batch_seconds", "The handling of one batch.", "processor")
records = _counter("records_total", "Kafka records handled.", "processor")
retries = _counter("retries_total", "Batches and ticks that failed and were tried again.", "processor")
set_aside = _counter("set_aside_total", "Subjects passed over because a row does not open.", "processor")
distillations = _counter("distillations_total", "Sessions given to the model: `done` or `failed`.", "result")
drift = _counter("drift_total", "Rows in which the reconciler found Milvus to differ from Postgres.")
milvus_compactions = _counter("milvus_compactions_total", "Partitions of Milvus Lite compacted for erasures.")
slow_queries = _counter("slow_queries_total", f"Postgres statements that took over {SLOW_QUERY_SECONDS} s.")

part_up = _gauge("part_up", "1 if the part is healthy.", "part")
lag = _gauge("lag_records", "Kafka records that a processor has yet to handle.", "processor")
workers = _gauge("workers", "The workers that run a processor.", "processor")
pending = _gauge("pending", "What `GET /v1/status` counts: `events` or `vectors`.", "work")
slot_bytes = _gauge("replication_slot_bytes", "The WAL that Debezium's slot retains.")
table_bytes = _gauge("table_bytes", "A table's size with its indexes.", "table")
table_rows = _gauge(
    "table_rows", "Postgres's estimate of a table's rows. `vectors` is the index's size.", "table"
)
held = _gauge("held_memories", "Writes and proposals that wait for a review.")
oldest_held = _gauge("oldest_held_seconds", "How long the oldest of those has waited.")
dead_letters = _gauge("dead_letters", "Dead letters that were not retried.")
open_erasures = _gauge("open_erasures", "Erasures that are not purged yet.")
oldest_erasure = _gauge("oldest_open_erasure_seconds", "The age of the oldest of them, or 0.")
