"""Makes backups of the data and of the keyring, and checks them before a restore."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel

from mnemolog.compliance.recovery.positions import note_marks
from mnemolog.infra.settings import Settings
from mnemolog.infra.wiring import Wiring, open_keyring
from mnemolog.schemas.access import DEFAULT_TENANT
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable, SetupRequired
from mnemolog.sinks.keyring import backup as keyring_backup
from mnemolog.sinks.keyring.mirror import Mirror, Mirrored
from mnemolog.sinks.postgres import dump
from mnemolog.sinks.postgres.acts import host_operator, record_act
from mnemolog.sinks.postgres.chains import snapshot
from mnemolog.sinks.postgres.deployment import require_servable


class DataBackup(BaseModel):
    folder: Path
    time: datetime
    rows: dict[str, int]
    size: int


class KeyringBackup(BaseModel):
    file: Path
    expires_at: datetime
    removed: int
    ledger_mirror: Path | None


@dataclass(frozen=True, slots=True)
class Source:
    """What to restore from."""

    folder: Path
    keyring: Path | None = None
    passphrase: str = ""
    ledger: Path | None = None


@dataclass(frozen=True, slots=True)
class Checked:
    manifest: dump.BackupManifest
    entries: keyring_backup.Entries | None
    ledger: Path | None
    keyring_stays: bool

    def restore_keyring(self, settings: Settings) -> None:
        """Once nothing runs. The ledger is read again, since an erasure may have come meanwhile."""
        with closing(open_keyring(settings)) as keyring:
            store = keyring.store.inner if isinstance(keyring.store, Mirrored) else keyring.store
            if not self.keyring_stays:
                assert self.entries is not None and self.ledger is not None
                keyring_backup.install(store, keyring_backup.made_current(self.entries, self.ledger))
                return
            if self.ledger is not None:
                keyring_backup.merge_ledger(store, self.ledger)
            if self.entries is not None:
                keyring_backup.add_missing_keys(store, self.entries)


def back_up_data(settings: Settings, folder: Path) -> DataBackup:
    """Beside live traffic. It holds no key, and so nothing that can be read."""
    with _files(), closing(Wiring(settings)) as wiring:
        stores = wiring.stores
        with stores.database.connection() as connection:
            require_servable(connection, stores.keyring)
        stores.check_keyring()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InvalidRequest(f"{folder} is not empty: name a new folder")
        record_act(stores.database, host_operator(DEFAULT_TENANT), "backup.data")
        with suppress(ServiceUnavailable):  # older marks only make a restore read more
            note_marks(stores)
        with snapshot(stores.database) as connection:
            manifest = dump.dump(connection, folder, stores.keyring.root)
    rows, size = {each.name: each.rows for each in manifest.tables}, sum(t.size for t in manifest.tables)
    return DataBackup(folder=folder, time=manifest.time, rows=rows, size=size)


def back_up_keyring(settings: Settings, folder: Path, passphrase: str) -> KeyringBackup:
    """It needs no Postgres."""
    days = settings.keyring.backup_days
    with _files(), closing(Wiring(settings)) as wiring:
        store = wiring.keyring.store
        if store.get("root") is None:
            raise SetupRequired("There is no keyring here. Check MNEMOLOG_HOME and the keyring's settings.")
        if (folder / dump.MANIFEST).exists():
            raise InvalidRequest(f"{folder} is a backup of the data: keep the keyring's apart from it")
        file, removed = keyring_backup.write_backup(store, folder, passphrase, days)
        if isinstance(store, Mirrored):
            store.mirror.catch_up(store.inner)
        with suppress(ServiceUnavailable, SetupRequired):
            record_act(wiring.database, host_operator(DEFAULT_TENANT), "backup.keyring", removed=removed)
    until = datetime.now(UTC) + timedelta(days=days)
    return KeyringBackup(
        file=file, expires_at=until, removed=removed, ledger_mirror=settings.keyring.ledger_mirror
    )


def check_source(settings: Settings, source: Source) -> Checked:
    """Changes nothing. A keyring that is in place stays, since it has the current ledger."""
    with _files(), closing(open_keyring(settings)) as keyring:
        manifest = dump.read_manifest(source.folder)
        entries = keyring_backup.read_backup(source.keyring, source.passphrase) if source.keyring else None
        if entries is not None:
            dump.check_backup(source.folder, manifest, keyring_backup.root_of(entries))
        present = keyring.store.get("root") is not None
        if present and (entries is None or keyring.root.id == manifest.keyring):
            if entries is None:
                dump.check_backup(source.folder, manifest, keyring.root)
            if source.ledger is not None:
                Mirror(source.ledger, keyring.root).read()
            return Checked(manifest, entries, source.ledger, keyring_stays=True)
        if entries is None:
            raise SetupRequired("There is no keyring here. Give its backup as --keyring, with --ledger.")
        if present and keyring.store.names("subjects"):
            raise SetupRequired("Another keyring is in use here. Restore into a new MNEMOLOG_HOME.")
        if (ledger := source.ledger or settings.keyring.ledger_mirror) is None:
            raise SetupRequired(
                "A keyring's backup still has those who were erased after it. "
                "Give the mirror of the current ledger, as --ledger."
            )
        keyring_backup.made_current(entries, ledger)
        return Checked(manifest, entries, ledger, keyring_stays=False)


@contextmanager
def _files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidRequest(f"{error.filename or 'a file'}: {error.strerror}") from None
