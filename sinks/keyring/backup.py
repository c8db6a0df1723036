"""The keyring's own backups: sealed with a passphrase, kept apart from the data, and expiring."""

import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from mnemolog.schemas.errors import InvalidRequest, SetupRequired
from mnemolog.schemas.sealing import NONCE_BYTES
from mnemolog.sinks.keyring.mirror import LISTED, Mirror, is_mirrored, write_whole
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import SqliteStore, Store, Value

MIN_PASSPHRASE = 12
_MAGIC = b"mnemolog keyring 1\n"
_SALT_BYTES = 16
_STAMP = "%Y%m%dT%H%M%S.%fZ"
_NAME = re.compile(r"keyring-(\d{8}T\d{6}\.\d{6}Z)\.sealed")

Entries = dict[str, Value]


def write_backup(store: Store, folder: Path, passphrase: str, days: int) -> tuple[Path, int]:
    """Gives the new file, and the number of expired ones that it removed from the folder."""
    if len(passphrase) < MIN_PASSPHRASE:
        raise InvalidRequest(f"the passphrase must have at least {MIN_PASSPHRASE} characters")
    # The mirrors are folders of this host.
    paths = [path for path in store.paths() if not path.startswith(LISTED)]
    found = zip(paths, store.each(store.get, paths), strict=True)
    entries = _without_erased({path: value for path, value in found if value is not None})
    salt, nonce, now = os.urandom(_SALT_BYTES), os.urandom(NONCE_BYTES), datetime.now(UTC)
    sealed = _cipher(passphrase, salt).encrypt(nonce, orjson.dumps(entries), _MAGIC)
    file = folder / f"keyring-{now.strftime(_STAMP)}.sealed"
    write_whole(file, _MAGIC + salt + nonce + sealed)
    # Only after the new one is safe. An old backup holds the keys of those erased since.
    expired = [old for old, made in _backups(folder) if now - made > timedelta(days=days)]
    for old in expired:
        old.unlink()
    return file, len(expired)


def read_backup(path: Path, passphrase: str) -> Entries:
    """`path` is a backup, or a folder whose newest is taken."""
    if path.is_dir():
        if not (found := _backups(path)):
            raise InvalidRequest(f"{path} holds no keyring backup")
        path = found[-1][0]
    content = path.read_bytes()
    if not content.startswith(_MAGIC):
        raise InvalidRequest(f"{path} is not a keyring backup")
    nonce_at = len(_MAGIC) + _SALT_BYTES
    salt, nonce = content[len(_MAGIC) : nonce_at], content[nonce_at : nonce_at + NONCE_BYTES]
    try:
        plain = _cipher(passphrase, salt).decrypt(nonce, content[nonce_at + NONCE_BYTES :], _MAGIC)
    except (InvalidTag, ValueError):
        raise InvalidRequest(f"{path} does not open: the passphrase is wrong, or it is damaged") from None
    entries: Entries = orjson.loads(plain)
    return entries


def root_of(entries: Entries) -> Root:
    return Root(_Held(entries))


def made_current(entries: Entries, ledger: Path) -> Entries:
    """The backup as the mirror of the ledger corrects it. No erased subject's key is left in it."""
    mirrored = Mirror(ledger, root_of(entries)).read()
    if lacking := [path for path in entries if path.startswith("ledger/") and path not in mirrored]:
        raise SetupRequired(
            f"The ledger in {ledger} is not current: it lacks {len(lacking)} of the erasures that "
            "even the keyring's backup has."
        )
    kept = {p: v for p, v in entries.items() if not is_mirrored(p) or p.startswith("credentials/")}
    return _without_erased(kept | mirrored)


def install(store: Store, entries: Entries) -> None:
    """Replaces all that the store holds. The root comes last: until then, it is not that keyring."""
    with store.batch():
        store.delete("root")
        store.each(store.delete, [path for path in store.paths() if path not in entries])
        store.each(lambda path: store.put(path, entries[path]), [path for path in entries if path != "root"])
        store.put("root", entries["root"])


def merge_ledger(store: Store, ledger: Path) -> None:
    """For a keyring that is in place, but may have been put back by other means."""
    with store.batch():
        for path, value in Mirror(ledger, Root(store)).read().items():
            if store.create(path, value) != value and value.get("revoked_at"):
                store.put(path, value)


def add_missing_keys(store: Store, entries: Entries) -> None:
    """For a keyring that is in place, but older than this backup of it."""
    erased: Entries = {f"erased/{id}": {} for id in store.names("erased")}
    with store.batch():
        # Keys before links, so that no link leads to a missing key.
        for folder in ("credentials/", "subjects/", "members/", "links/"):
            for path, value in _without_erased(entries | erased).items():
                if path.startswith(folder):
                    store.create(path, value)


def _without_erased(entries: Entries) -> Entries:
    erased = {path.removeprefix("erased/") for path in entries if path.startswith("erased/")}
    return {
        path: value
        for path, value in entries.items()
        if not (path.startswith(("subjects/", "members/")) and path.rpartition("/")[2] in erased)
        and not (path.startswith("links/") and value.get("subject") in erased)
    }


def _backups(folder: Path) -> list[tuple[Path, datetime]]:
    named = ((file, _NAME.fullmatch(file.name)) for file in sorted(folder.iterdir()))
    return [(file, datetime.strptime(name[1], _STAMP).replace(tzinfo=UTC)) for file, name in named if name]


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    return AESGCM(Scrypt(salt, 32, n=2**17, r=8, p=1).derive(passphrase.encode()))


class _Held(SqliteStore):
    """Answers from a backup's entries, for a `Root` that must not touch the real store."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries

    def get(self, path: str) -> Value | None:
        return self._entries[path]
