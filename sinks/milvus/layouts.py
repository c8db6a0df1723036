"""Where a subject's rows lie. Milvus Lite and a Milvus server need different answers."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from mnemolog.sinks.milvus.columns import LONGEST_STRING, checked

TIMEOUT = 30.0
# Stored rows depend on it. A search reads one partition, and a flush writes a file for each.
PARTITIONS = 64


class LiteLayout:
    """A fixed number of partitions, each for a range of subject ids, and no index.

    On Lite a partition key does not prune, and every flush rewrites a manifest of all partitions. Without
    an index the search is the same exact scan as FLAT's, and no index file can outlive an erasure.
    """

    # Lite serves one call at a time, so searches wait for each of these.
    write_rows = 128

    def partition(self, subject_id: str) -> str:
        """By the id's first digits, which are random. So a walk in order of id stays in one for long."""
        return f"p{int(checked(subject_id)[:4], 16) * PARTITIONS >> 16}"

    def create(self, client: Any, collection: str, width: int) -> None:
        client.create_collection(collection, schema=_schema(width, keyed=False), timeout=TIMEOUT)

    def load(self, client: Any, collection: str) -> None:
        """Partitions are made here, so that a crash after `create` heals."""
        found = set(client.list_partitions(collection, timeout=TIMEOUT))
        for partition in {f"p{number}" for number in range(PARTITIONS)} - found:
            try:
                client.create_partition(collection, partition, timeout=TIMEOUT)
            except Exception:
                if not client.has_partition(collection, partition, timeout=TIMEOUT):
                    raise  # else another process made it first
        client.load_collection(collection, timeout=TIMEOUT)


class ServerLayout:
    """The subject is the partition key, by which a server prunes."""

    write_rows = 1000

    def partition(self, subject_id: str) -> str:
        """None is named: the server chooses."""
        checked(subject_id)
        return ""

    def create(self, client: Any, collection: str, width: int) -> None:
        client.create_collection(
            collection,
            schema=_schema(width, keyed=True),
            num_partitions=PARTITIONS,
            consistency_level="Bounded",
            timeout=TIMEOUT,
        )

    def load(self, client: Any, collection: str) -> None:
        """Indexes are made here, so that a crash after `create` heals."""
        # FLAT is exact, and after the filter it scans only one subject's rows.
        wanted = {
            "vector": {"index_type": "FLAT", "metric_type": "IP"},
            "subject": {"index_type": "INVERTED"},
        }
        for field, options in wanted.items():
            if not client.list_indexes(collection, field_name=field, timeout=TIMEOUT):
                index = client.prepare_index_params()
                index.add_index(field, **options)
                client.create_index(collection, index, timeout=TIMEOUT)
        client.load_collection(collection, timeout=TIMEOUT)


def by_partition(layout: LiteLayout | ServerLayout, subject_ids: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for id in dict.fromkeys(subject_ids):
        groups.setdefault(layout.partition(id), []).append(id)
    return groups


def names(partition: str) -> Sequence[str] | None:
    return [partition] if partition else None


def scope(subject_ids: Collection[str]) -> str:
    quoted = [f'"{checked(id)}"' for id in subject_ids]
    return f"subject == {quoted[0]}" if len(quoted) == 1 else f"subject in [{','.join(quoted)}]"


def _schema(width: int, *, keyed: bool) -> Any:
    from pymilvus import DataType, MilvusClient

    schema = MilvusClient.create_schema(auto_id=False, enable_dynamic_field=False)
    schema.add_field("id", DataType.VARCHAR, max_length=64, is_primary=True)
    for name in ("number", "version", "seq", "said_at", "expires_at", "status", "kind", "agent", "audience"):
        schema.add_field(name, DataType.INT64)
    for name in ("shared", "tags"):
        schema.add_field(name, DataType.VARCHAR, max_length=LONGEST_STRING)
    schema.add_field("vector", DataType.FLOAT_VECTOR, dim=width)
    schema.add_field("subject", DataType.VARCHAR, max_length=32, is_partition_key=keyed)
    return schema
