"""Looks for secrets everywhere that a stack keeps anything, in each form that they might take there."""

import base64
import errno
import gzip
import os
import re
import time
from contextlib import closing, suppress

import orjson
import pyarrow.parquet
from confluent_kafka import Consumer, TopicPartition

from mnemolog.infra.wiring import build_cache
from mnemolog.sinks.milvus.columns import masked_units
from mnemolog.sinks.postgres.vectors import open_vectors
from tests.integration.harness import eventually

_BASE64 = re.compile(rb"[A-Za-z0-9+/]{24,}")


def forms(secret):
    """Bytes as they are, in hex, and in base64 at each alignment; text also in UTF-16 and as JSON escapes."""
    if isinstance(secret, str):
        escaped = secret.encode("unicode_escape")
        return forms(secret.encode()) | {secret.encode("utf-16-le")[:-1], secret.upper().encode(), escaped}
    shifted = (secret[shift:] for shift in range(3))
    return {secret, secret.hex().encode(), *(base64.b64encode(s[: len(s) // 3 * 3]) for s in shifted)}


def key_of(wiring, subject):
    return bytes.fromhex(wiring.keyring.store.get(f"subjects/{subject.id}")["key"])


def vectors_of(wiring, subject):
    """By memory id: the start of its vector as Milvus has it, and as the model gave it."""
    query = """SELECT m.id, number, v.sealed FROM vectors v JOIN memories m USING (subject, number)
               WHERE subject = %s"""
    with wiring.database.connection() as connection:
        rows = connection.execute(query, (subject.id,)).fetchall()
    opened = {id: open_vectors(subject, wiring.spaces.active(), [rest])[0] for id, *rest in rows}
    return {
        id: (masked_units(subject, [v])[0][:6].tobytes(), v.astype("<f2")[:12].tobytes())
        for id, v in opened.items()
    }


class Scanner:
    def __init__(self, stack, wiring):
        self._home = stack.home
        self._wiring = wiring

    def find(self, secrets, *, only=("files", "kafka", "postgres", "valkey")):
        """For each named list of secrets, the places that hold any of them."""
        needles = {name: set().union(*map(forms, each)) for name, each in secrets.items()}
        found = {name: set() for name in secrets}
        for source in only:
            for place, content in getattr(self, source)():
                for name, wanted in needles.items():
                    if place not in found[name] and any(needle in content for needle in wanted):
                        found[name].add(place)
        return found

    def files(self, under=""):
        for folder, _, names in os.walk(self._home / under):
            for path in (os.path.join(folder, name) for name in names):  # noqa: PTH118
                place = os.path.relpath(path, self._home)
                yield place, os.fsencode(place)
                # The servers are running, and a file may go while it is read.
                with suppress(FileNotFoundError):
                    if os.path.isfile(path):  # noqa: PTH113
                        yield from ((place, content) for content in _contents(path))

    def milvus(self):
        return self.files("milvus")

    def kafka(self):
        """Every record of every topic, Connect's too: decompressed, and with its base64 decoded."""
        config = self._wiring.settings.kafka.client_config()
        config |= {"group.id": "scan", "enable.auto.commit": False, "enable.partition.eof": True}
        with closing(
            Consumer(config | {"fetch.wait.max.ms": 20, "auto.offset.reset": "earliest"})
        ) as consumer:
            topics = consumer.list_topics(timeout=30).topics.values()
            left = {(topic.topic, number) for topic in topics for number in topic.partitions}
            consumer.assign([TopicPartition(*place, 0) for place in left])
            deadline = time.monotonic() + 120
            while left:
                assert time.monotonic() < deadline, f"never reached the end of {left}"
                for message in consumer.consume(500, 0.05):
                    if message.error():
                        assert message.error().name() == "_PARTITION_EOF", message.error()
                        left.discard((message.topic(), message.partition()))
                        continue
                    deadline = time.monotonic() + 120
                    headers = [part for _, part in message.headers() or ()]
                    content = b"\0".join(part or b"" for part in (message.key(), message.value(), *headers))
                    decoded = (base64.b64decode(run[: len(run) // 4 * 4]) for run in _BASE64.findall(content))
                    yield f"topic {message.topic()}", b"\0".join((content, *decoded))

    def postgres(self):
        """Rows that Postgres has compressed, or has not written to their files yet."""
        with self._wiring.database.connection() as connection:
            tables = connection.execute("SELECT relname FROM pg_stat_user_tables").fetchall()
            for (table,) in [*tables, ("pg_stats",), ("pg_stat_activity",)]:
                with connection.cursor().copy(f'COPY (TABLE ONLY "{table}") TO STDOUT') as copy:
                    content = b"".join(copy)
                yield f"table {table}", content

    def valkey(self):
        with closing(build_cache(self._wiring)) as cache:
            for key in cache.client.scan_iter():
                hashed = cache.client.type(key) == b"hash"
                parts = (
                    [b"".join(each) for each in cache.client.hgetall(key).items()]
                    if hashed
                    else [cache.client.get(key)]
                )
                yield "valkey", b"\0".join((key, *filter(None, parts)))


def _contents(path):
    """The written stretches of a file, since Kafka's indexes are mostly holes; then what it compresses."""
    with open(path, "rb") as file:  # noqa: PTH123
        at = 0
        while True:
            try:
                start = os.lseek(file.fileno(), at, os.SEEK_DATA)
                at = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                break
            yield os.pread(file.fileno(), at - start, start)
    if path.endswith(".gz"):
        with gzip.open(path) as file:
            yield file.read()
    elif path.endswith(".parquet"):
        # One that is still being written has no footer, and its bytes have been read above.
        with suppress(pyarrow.ArrowInvalid):
            columns = pyarrow.parquet.read_table(path).columns
            yield b"\0".join(
                part for column in columns for chunk in column.chunks for part in chunk.buffers() if part
            )


def records_of(wiring, topic, starts):
    """The keys and values that a topic has got since `starts`."""
    kafka = wiring.stores.kafka
    spans = [(number, starts.get(number, 0), end) for number, end in kafka.offsets(topic).items()]
    found = [record for span in spans if span[1] < span[2] for record in kafka.read(topic, *span)]
    return [(record.key and record.key.decode(), orjson.loads(record.value)) for record in found]


def rows_of(wiring, subject_id):
    """Of every table that has a `subject` column, how many rows are this subject's."""
    tables = """SELECT relname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'subject'
                WHERE relkind IN ('r', 'p') AND NOT relispartition
                  AND relnamespace = 'public'::regnamespace"""
    with wiring.database.connection() as connection:
        return {
            table: count
            for (table,) in connection.execute(tables).fetchall()
            if (
                count := connection.execute(
                    f"SELECT count(*) FROM {table} WHERE subject = %s", (subject_id,)
                ).fetchone()[0]
            )
        }


def assert_gone(wiring, subject_id):
    """Only the chains' rows stay, and the word in the feed that the subject is erased."""
    # The receipts leave Postgres a moment after the certificate can be read.
    eventually(lambda: not {"receipts", "removals"} & rows_of(wiring, subject_id).keys())
    held = rows_of(wiring, subject_id)
    assert held.keys() <= {"log", "acts", "feed"} and held.get("feed", 1) == 1, held
    assert wiring.keyring.store.get(f"subjects/{subject_id}") is None
    assert all(
        wiring.vector_index.versions(space, subject_id) == {} for space in wiring.vector_index.spaces()
    )
    assert wiring.archive.ids(subject_id) == []
    with closing(build_cache(wiring)) as cache:
        assert cache.keys_of(subject_id) == set()
