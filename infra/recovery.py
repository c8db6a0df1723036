"""Restore, and the rebuild of Postgres from Kafka: the commands that run on a host."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from datetime import datetime

import psycopg

from mnemolog.compliance.audit.checkpoints import all_tenants, allow_older, make_checkpoint
from mnemolog.compliance.recovery.positions import KAFKA_LOST, last_act, notice_lost_kafka
from mnemolog.compliance.recovery.recover import Losses, Recovered, recover
from mnemolog.infra.backups import Source, check_source
from mnemolog.infra.connector import postgres_url, remove_connector, slot_is_read, slot_name
from mnemolog.infra.prepare import Preparation
from mnemolog.infra.settings import Settings, load_settings
from mnemolog.infra.stack.control import Stack
from mnemolog.infra.stack.maintenance import as_started, servers_only
from mnemolog.infra.stack.plan import local_servers
from mnemolog.infra.wiring import Wiring, build_cache, open_keyring
from mnemolog.schemas.access import DEFAULT_TENANT
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable, SetupRequired
from mnemolog.sinks.cache.turns import reaching
from mnemolog.sinks.postgres import dump
from mnemolog.sinks.postgres.acts import host_operator, record_act
from mnemolog.sinks.postgres.database import Connection, Database, queries
from mnemolog.sinks.postgres.deployment import holds_data, require_keyring
from mnemolog.sinks.postgres.migrations import migrate
from mnemolog.stream_processors.ingest.processor import Ingest

_WAIT_SECONDS = 60.0

Progress = Callable[[str], None]


def restore(
    environ: Mapping[str, str], source: Source, losses: Losses, progress: Progress, *, replace: bool
) -> Recovered:
    environ = as_started(environ)
    # All that can be refused is refused before anything is stopped.
    checked = check_source(before := load_settings(environ), source)
    if Stack(environ).running():
        with suppress(ServiceUnavailable):
            _check_replacing(before, checked.manifest.time, losses, replace=replace)

    def put_back(settings: Settings, connection: Connection) -> None:
        _check_replacing(settings, checked.manifest.time, losses, replace=replace)
        _detach(settings, connection)
        progress(f"Loading the backup of {checked.manifest.time:%Y-%m-%d %H:%M:%S} UTC.")
        dump.load(connection, source.folder, checked.manifest)
        checked.restore_keyring(settings)

    return _recover(environ, put_back, losses, progress, "backup.restore")


def rebuild(environ: Mapping[str, str], losses: Losses, progress: Progress) -> Recovered:
    """From the published log, over whatever Postgres has."""
    environ = as_started(environ)
    with closing(open_keyring(load_settings(environ))) as keyring:
        if keyring.store.get("root") is None:
            raise SetupRequired("There is no keyring here, and the log opens with no other. Restore it.")

    def check(settings: Settings, connection: Connection) -> None:
        migrate(postgres_url(settings))
        with closing(open_keyring(settings)) as keyring, connection.transaction():
            require_keyring(connection, keyring.root.id)
            connection.execute(queries("recovery")["begin"])
        _detach(settings, connection)

    return _recover(environ, check, losses, progress, "replay.from_kafka")


def _recover(
    environ: Mapping[str, str],
    begin: Callable[[Settings, Connection], None],
    losses: Losses,
    progress: Progress,
    action: str,
) -> Recovered:
    """`begin` marks the database as not to be served. Only the last step here lifts that."""
    stack, local = Stack(environ), local_servers(load_settings(environ, resolved=False))
    was_running, sql = stack.running() is not None, queries("recovery")
    if (before := load_settings(environ)).connect.managed and slot_is_read(before):
        raise SetupRequired("Delete the managed connector first: it still reads the old database.")
    with servers_only(environ, progress) as settings:
        preparation = Preparation(settings, _WAIT_SECONDS)
        preparation.topics()
        # A pool of its own, since `begin` may replace the schema under its prepared statements.
        with (
            closing(Database(postgres_url(settings), size=1)) as database,
            database.connection() as connection,
        ):
            [(others,)] = connection.execute(sql["other_clients"])
            if others and "postgres" not in local:
                raise SetupRequired(f"Stop the service and the workers: {others} session(s) use Postgres.")
            begin(settings, connection)
        migrate(postgres_url(settings))
        with closing(Wiring(settings)) as wiring:
            stores = wiring.stores
            recovered = recover(stores, Ingest(stores).handle, losses, progress)
            _empty_indexes(wiring)
            allow_older(stores.keyring)
            counts = recovered.model_dump(exclude={"gaps", "digest"}) | {"gaps": len(recovered.gaps)}
            for tenant in all_tenants(stores):
                details = counts if tenant == DEFAULT_TENANT else {}
                record_act(stores.database, host_operator(tenant), action, subject=None, **details)
                with suppress(SetupRequired):  # a damaged one stays, for `verify` to name
                    make_checkpoint(stores, tenant)
            with stores.database.connection() as connection:
                connection.execute(sql["finish"])
        if not local and not settings.connect.managed:
            preparation.connector()
    if settings.connect.managed:
        progress("Create the connector again, with no offsets from before. Then start mnemolog.")
    elif was_running:
        progress("Starting the stack.")
        stack.up(lambda _: None)
    return recovered


def _check_replacing(settings: Settings, backup_time: datetime, losses: Losses, *, replace: bool) -> None:
    if replace and losses.gaps:
        return
    with closing(Wiring(settings)) as wiring, wiring.database.connection() as connection:
        if not holds_data(connection):
            return
        if not replace:
            raise InvalidRequest("Postgres holds memories. To put the backup in their place, add --replace.")
        with suppress(psycopg.Error):  # A database too damaged to answer has nothing to offer.
            notice_lost_kafka(wiring.stores)
            if (lost_at := last_act(connection, KAFKA_LOST)) and lost_at > backup_time:
                raise SetupRequired(
                    "Kafka was lost after this backup, so Postgres may hold the only copy of later writes. "
                    "Back Postgres up first. With --accept-gaps this backup replaces it all the same."
                )


def _detach(settings: Settings, connection: Connection) -> None:
    """Debezium's place in the WAL means nothing in another database. It starts again, with a snapshot."""
    remove_connector(settings)
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute(queries("recovery")["drop_slot"], (slot_name(settings.kafka.prefix),))
            return
        except psycopg.errors.ObjectInUse:
            if time.monotonic() > deadline:
                raise SetupRequired("Something still reads the replication slot. Stop it.") from None
            time.sleep(0.2)


def _empty_indexes(wiring: Wiring) -> None:
    """They were filled from the old Postgres, whose seqs would be mistaken for this one's."""
    for space in wiring.vector_index.spaces():
        wiring.vector_index.drop(space)
    with closing(build_cache(wiring)) as cache, reaching():
        for key in cache.client.scan_iter(cache.key("*"), count=5_000):
            cache.client.delete(key)
    with wiring.database.connection() as connection:
        connection.execute(queries("recovery")["start_followers_again"])
