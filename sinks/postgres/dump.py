"""A backup of every table at one moment, in Postgres's binary COPY format. It needs no `pg_dump`."""

import hashlib
import hmac
import os
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Literal

from psycopg.sql import SQL, Composed, Identifier
from pydantic import BaseModel, Field, ValidationError

from mnemolog.schemas.errors import InvalidRequest, SetupRequired
from mnemolog.sinks.keyring.mirror import write_whole
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.postgres import migrations
from mnemolog.sinks.postgres.database import Connection, queries

MANIFEST = "manifest.json"
_BLOCK = 1 << 20


class DumpedTable(BaseModel):
    name: str = Field(pattern=r"^\w+$")
    columns: list[str]
    rows: int
    size: int
    sha256: str

    def file(self, folder: Path) -> Path:
        return folder / f"{self.name}.copy"


class BackupManifest(BaseModel):
    """It is written last, so a folder without one is no backup."""

    format: Literal[1] = 1
    time: datetime
    keyring: str
    migrations: list[str]
    tables: list[DumpedTable]
    sequences: dict[str, int]
    tag: str = ""

    def expected_tag(self, root: Root) -> str:
        return root.hash("backup", self.model_dump_json(exclude={"tag"}))


def dump(connection: Connection, folder: Path, root: Root) -> BackupManifest:
    """`connection` is in a snapshot, and `folder` is empty."""
    sql = queries("recovery")
    manifest = BackupManifest(
        time=datetime.now(UTC),
        keyring=root.id,
        migrations=[name for (name,) in connection.execute("SELECT name FROM migrations ORDER BY name")],
        tables=[
            _dump_table(connection, folder, *each) for each in connection.execute(sql["tables"]).fetchall()
        ],
        sequences=dict(connection.execute(sql["sequences"]).fetchall()),
    )
    manifest.tag = manifest.expected_tag(root)
    write_whole(folder / MANIFEST, manifest.model_dump_json(indent=1).encode())
    return manifest


def read_manifest(folder: Path) -> BackupManifest:
    try:
        return BackupManifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InvalidRequest(f"{folder} is not a finished backup: it has no {MANIFEST}") from None
    except ValidationError:
        raise InvalidRequest(f"{folder / MANIFEST} is damaged, or of a newer mnemolog") from None


def check_backup(folder: Path, manifest: BackupManifest, root: Root) -> None:
    if manifest.keyring != root.id:
        raise SetupRequired(
            "The backup was sealed with another keyring. Give that one's backup, as --keyring."
        )
    if not hmac.compare_digest(manifest.tag.encode(), manifest.expected_tag(root).encode()):
        raise InvalidRequest(f"{folder / MANIFEST} has been changed since it was written")
    if unknown := [name for name in manifest.migrations if not files(migrations).joinpath(name).is_file()]:
        raise SetupRequired(f"The backup has migration {unknown[-1]}: upgrade mnemolog to restore it.")
    for table in manifest.tables:
        with table.file(folder).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != table.sha256:
                raise InvalidRequest(f"{table.file(folder)} is damaged: it does not match the manifest")


def load(connection: Connection, folder: Path, manifest: BackupManifest) -> None:
    """Replaces the whole schema in one transaction, and leaves it marked as not to be served."""
    sql = queries("recovery")
    with connection.transaction():
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.execute(sql["empty"], prepare=False)
        connection.execute(sql["begin"])
        # The schema as it was then. Later migrations run on the data, as they would have.
        for name in manifest.migrations:
            connection.execute(files(migrations).joinpath(name).read_bytes(), prepare=False)
            connection.execute("INSERT INTO migrations (name) VALUES (%s)", (name,))
        # Triggers judge new writes one by one; these rows have passed them before.
        for table in manifest.tables:
            set_triggers(connection, table.name, enabled=False)
        for table in manifest.tables:
            _load_table(connection, folder, table)
        for table in manifest.tables:
            set_triggers(connection, table.name, enabled=True)
        for name, value in manifest.sequences.items():
            connection.execute("SELECT setval(quote_ident(%s), %s)", (name, value))


def set_triggers(connection: Connection, table: str, *, enabled: bool) -> None:
    switch = SQL("ENABLE" if enabled else "DISABLE")
    connection.execute(SQL("ALTER TABLE {} {} TRIGGER USER").format(Identifier(table), switch), prepare=False)


def _dump_table(connection: Connection, folder: Path, name: str, columns: list[str]) -> DumpedTable:
    table, digest = DumpedTable(name=name, columns=columns, rows=0, size=0, sha256=""), hashlib.sha256()
    query = SQL("COPY (SELECT {} FROM {}) TO STDOUT (FORMAT binary)").format(
        _listed(columns), Identifier(name)
    )
    cursor = connection.cursor()
    with table.file(folder).open("xb") as file:
        with cursor.copy(query) as copy:
            for block in copy:
                digest.update(block)
                file.write(block)
        file.flush()
        os.fsync(file.fileno())
        table.rows, table.size, table.sha256 = cursor.rowcount, file.tell(), digest.hexdigest()
    return table


def _load_table(connection: Connection, folder: Path, table: DumpedTable) -> None:
    name = Identifier(table.name)
    connection.execute(SQL("DELETE FROM {}").format(name), prepare=False)  # what a migration seeded
    query = SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(name, _listed(table.columns))
    with table.file(folder).open("rb") as file, connection.cursor().copy(query) as copy:
        while block := file.read(_BLOCK):
            copy.write(block)


def _listed(columns: list[str]) -> Composed:
    return SQL(", ").join(map(Identifier, columns))
