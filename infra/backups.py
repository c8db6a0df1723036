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
from mnemolog.sinks.keyring import Keyring, backup
from mnemolog.sinks.keyring.mirror import Mirror, Mirrored
from mnemolog.sinks.postgres import dump
from mnemolog.sinks.postgres.acts import host_operator, record_act
from mnemolog.sinks.postgres.chains import snapshot
from mnemolog.sinks.postgres.deployment import require_servable

# In the folder of the keyring's backups, unless keyring.ledger_mirror names another place.
LEDGER = "ledger"
_LAST_BACKUP = "backups/last"


class DataBackup(BaseModel):
    folder: Path
    time: datetime
    rows: dict[str, int]
    size: int


class KeyringBackup(BaseModel):
    file: Path
    expires_at: datetime
    removed: int
    ledger_mirror: Path


@dataclass(frozen=True, slots=True)
class Source:
    """What to restore from."""

    folder: Path
    keyring: Path | None = None
    passphrase: str = ""
    ledger: Path | None = None
    accept_old_ledger: bool = False


@dataclass(frozen=True, slots=True)
class Checked:
    manifest: dump.BackupManifest
    entries: backup.Entries | None
    ledger: Path | None
    keyring_stays: bool
    keeps_mirroring: bool = False  # The ledger was found beside the keyring's backup, and goes on there.

    def restore_keyring(self, settings: Settings) -> None:
        """Once nothing runs. The ledger is read again, since an erasure may have come meanwhile."""
        with closing(open_keyring(settings)) as keyring:
            mirrored = mirrored_store(keyring)
            store, entries, ledger = mirrored.inner, self.entries, self.ledger
            if self.keyring_stays:
                if ledger is not None:
                    backup.merge_ledger(store, ledger)
                if entries is not None:
                    backup.add_missing_keys(store, entries)
                return
            assert entries is not None
            backup.install(store, backup.made_current(entries, ledger) if ledger else entries)
        if ledger and self.keeps_mirroring:
            # Opened again, since it is another keyring now. The backup may be on a read-only disk.
            with closing(open_keyring(settings)) as keyring, suppress(OSError):
                mirrored_store(keyring).add_mirror(ledger, timedelta(settings.keyring.backup_days))


def mirrored_store(keyring: Keyring) -> Mirrored:
    assert isinstance(keyring.store, Mirrored)
    return keyring.store


def back_up_data(settings: Settings, folder: Path) -> DataBackup:
    """Safe during live traffic. The backup has no keys, so it cannot be read by itself."""
    with _files(), closing(Wiring(settings)) as wiring:
        stores = wiring.stores
        with stores.database.connection() as connection:
            require_servable(connection, stores.keyring)
        stores.check_keyring()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InvalidRequest(f"{folder} is not empty: name a new folder")
        with suppress(ServiceUnavailable):  # older marks only make a restore read more
            note_marks(stores)
        record_act(stores.database, host_operator(DEFAULT_TENANT), "backup.data")
        try:
            with snapshot(stores.database) as connection:
                manifest = dump.dump(connection, folder, stores.keyring.root)
        except BaseException:  # Half a backup would only block the next try.
            for file in folder.iterdir():
                file.unlink()
            raise
    rows, size = {each.name: each.rows for each in manifest.tables}, sum(t.size for t in manifest.tables)
    return DataBackup(folder=folder, time=manifest.time, rows=rows, size=size)


def back_up_keyring(settings: Settings, folder: Path, passphrase: str) -> KeyringBackup:
    """It needs no Postgres."""
    days = settings.keyring.backup_days
    with _files(), closing(Wiring(settings)) as wiring:
        store = mirrored_store(wiring.keyring)
        if store.get("root") is None:
            raise SetupRequired("There is no keyring here. Check MNEMOLOG_HOME and the keyring's settings.")
        if (folder / dump.MANIFEST).exists():
            raise InvalidRequest(f"{folder} is a backup of the data: keep the keyring's apart from it")
        began = datetime.now(UTC)
        file, removed = backup.write_backup(store, folder, passphrase, days)
        # This backup keeps the keys of those who are erased later, so a restore needs their erasures.
        if (mirror := settings.keyring.ledger_mirror) is None:
            store.add_mirror(mirror := folder / LEDGER, timedelta(days=days))
        store.catch_up()
        store.put(_LAST_BACKUP, {"time": began.isoformat()})
        with suppress(ServiceUnavailable, SetupRequired):
            record_act(wiring.database, host_operator(DEFAULT_TENANT), "backup.keyring", removed=removed)
    until = datetime.now(UTC) + timedelta(days=days)
    return KeyringBackup(file=file, expires_at=until, removed=removed, ledger_mirror=mirror)


def users_in_no_backup(keyring: Keyring) -> int:
    """How many have come since the keyring's last backup, and would be lost with it."""
    store = keyring.store
    if (last := store.get(_LAST_BACKUP)) is None:
        return len(store.names("subjects"))
    members = store.each(store.get, [path for path in store.paths() if path.startswith("members/")])
    since = datetime.fromisoformat(last["time"])
    return sum(datetime.fromisoformat(member["since"]) > since for member in members if member)


def check_source(settings: Settings, source: Source) -> Checked:
    """Changes nothing. A keyring that is in place stays, since it has the current ledger."""
    with _files(), closing(open_keyring(settings)) as keyring:
        manifest = dump.read_manifest(source.folder)
        entries = backup.read_backup(source.keyring, source.passphrase) if source.keyring else None
        if entries is not None:
            dump.check_backup(source.folder, manifest, backup.root_of(entries))
        beside = _mirror_beside(source.keyring, entries) if source.keyring and entries else None
        present = keyring.store.get("root") is not None
        if present and (entries is None or keyring.root.id == manifest.keyring):
            if entries is None:
                dump.check_backup(source.folder, manifest, keyring.root)
            if ledger := source.ledger or beside:
                Mirror(ledger, keyring.root).read()
            return Checked(manifest, entries, ledger, keyring_stays=True)
        if entries is None:
            raise SetupRequired("There is no keyring here. Give its backup as --keyring, with --ledger.")
        if present and keyring.store.names("subjects"):
            raise SetupRequired("Another keyring is in use here. Restore into a new MNEMOLOG_HOME.")
        ledger = source.ledger or settings.keyring.ledger_mirror
        if ledger is None and beside is not None:
            backup.made_current(entries, beside)
            return Checked(manifest, entries, beside, keyring_stays=False, keeps_mirroring=True)
        if ledger is not None:
            backup.made_current(entries, ledger)
        elif not source.accept_old_ledger:
            raise SetupRequired(
                "A keyring's backup still has those who were erased after it. Give the mirror of the current "
                "ledger, as --ledger. If there is none, give --accept-old-ledger, and then erase them again."
            )
        return Checked(manifest, entries, ledger, keyring_stays=False)


def _mirror_beside(file_or_folder: Path, entries: backup.Entries) -> Path | None:
    folder = (file_or_folder if file_or_folder.is_dir() else file_or_folder.parent) / LEDGER
    return folder if Mirror(folder, backup.root_of(entries)).is_there else None


@contextmanager
def _files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidRequest(f"{error.filename or 'a file'}: {error.strerror}") from None
