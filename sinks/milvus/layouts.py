"""Where a subject's rows lie. Milvus Lite and a Milvus server need different answers."""

from typing import Any

from mnemolog.sinks.milvus.columns import LONGEST_STRING, checked, row_id

TIMEOUT = 30.0


class LiteLayout:
    """A partition for each subject, and no index.

    On Lite a partition key does not prune, and only dropping a partition removes bytes. With one each,
    a purge copies nothing and cannot race with another subject's writer. Without an index the search
    is the same exact scan as FLAT's, and no index file, written in the background, can outlive a purge.
    """

    # Lite serves one call at a time, so searches wait for each of these.
    write_rows = 128

    def partitions(self, subject_id: str) -> list[str]:
        return [f"s{checked(subject_id)}"]

    def scope(self, subject_id: str) -> list[str]:
        return []

    def create(self, client: Any, collection: str, width: int) -> None:
        client.create_collection(collection, schema=_schema(width), timeout=TIMEOUT)

    def load(self, client: Any, collection: str) -> None:
        client.load_collection(collection, timeout=TIMEOUT)

    def write(self, client: Any, collection: str, subject_id: str, entities: list[dict[str, Any]]) -> None:
        partition = self._open(client, collection, subject_id)
        for at in range(0, len(entities), self.write_rows):
            # Lite's insert replaces a row of the same id; its upsert also reads each old row first.
            rows = entities[at : at + self.write_rows]
            client.insert(collection, rows, partition_name=partition, timeout=TIMEOUT)

    def delete(self, client: Any, collection: str, subject_id: str, ids: list[str]) -> None:
        [partition] = self.partitions(subject_id)
        if client.has_partition(collection, partition, timeout=TIMEOUT):
            client.delete(collection, ids=ids, partition_name=partition, timeout=TIMEOUT)

    def count(self, client: Any, collection: str, subject_id: str) -> int:
        [partition] = self.partitions(subject_id)
        if not client.has_partition(collection, partition, timeout=TIMEOUT):
            return 0
        return int(client.get_partition_stats(collection, partition, timeout=TIMEOUT)["row_count"])

    def purge(self, client: Any, collection: str, subject_id: str) -> None:
        # 1. Make the partition if it is missing, so that a repeat takes whatever a crash left behind.
        partition = self._open(client, collection, subject_id)
        # 2. Lite discards its WAL only in a flush that has something to write. This gives it something.
        client.delete(collection, ids=[row_id(subject_id, 0)], partition_name=partition, timeout=TIMEOUT)
        # 3. Dropping flushes, and then removes the partition's files.
        client.drop_partition(collection, partition, timeout=TIMEOUT)

    def _open(self, client: Any, collection: str, subject_id: str) -> str:
        [partition] = self.partitions(subject_id)
        if not client.has_partition(collection, partition, timeout=TIMEOUT):
            client.create_partition(collection, partition, timeout=TIMEOUT)
        return partition


class ServerLayout:
    """The subject is the partition key: a server allows only 1,024 explicit partitions."""

    write_rows = 1000

    def partitions(self, subject_id: str) -> None:
        return None

    def scope(self, subject_id: str) -> list[str]:
        return [f'subject == "{checked(subject_id)}"']

    def create(self, client: Any, collection: str, width: int) -> None:
        from pymilvus import DataType

        schema = _schema(width)
        schema.add_field("subject", DataType.VARCHAR, max_length=32, is_partition_key=True)
        client.create_collection(
            collection, schema=schema, num_partitions=64, consistency_level="Bounded", timeout=TIMEOUT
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

    def write(self, client: Any, collection: str, subject_id: str, entities: list[dict[str, Any]]) -> None:
        for at in range(0, len(entities), self.write_rows):
            rows = [
                entity | {"subject": checked(subject_id)} for entity in entities[at : at + self.write_rows]
            ]
            client.upsert(collection, rows, timeout=TIMEOUT)

    def delete(self, client: Any, collection: str, subject_id: str, ids: list[str]) -> None:
        client.delete(collection, ids=ids, timeout=TIMEOUT)

    def count(self, client: Any, collection: str, subject_id: str) -> int:
        [scope] = self.scope(subject_id)
        [row] = client.query(collection, scope, ["count(*)"], consistency_level="Strong", timeout=TIMEOUT)
        return int(row["count(*)"])

    def purge(self, client: Any, collection: str, subject_id: str) -> None:
        """The bytes stay until a compaction (see `Compactions`) and the server's garbage collection."""
        [scope] = self.scope(subject_id)
        # At the default level the delete could miss rows written a moment ago.
        client.delete(collection, filter=scope, consistency_level="Strong", timeout=TIMEOUT)


def _schema(width: int) -> Any:
    from pymilvus import DataType, MilvusClient

    schema = MilvusClient.create_schema(auto_id=False, enable_dynamic_field=False)
    schema.add_field("id", DataType.VARCHAR, max_length=64, is_primary=True)
    for name in ("number", "version", "seq", "said_at", "expires_at", "status", "kind", "agent", "audience"):
        schema.add_field(name, DataType.INT64)
    for name in ("shared", "tags"):
        schema.add_field(name, DataType.VARCHAR, max_length=LONGEST_STRING)
    schema.add_field("vector", DataType.FLOAT_VECTOR, dim=width)
    return schema
