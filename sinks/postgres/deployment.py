"""Keeps a database from serving if it is another keyring's, lost, or half recovered."""

from mnemolog.schemas.errors import SetupRequired
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.postgres.database import Connection, queries


def require_keyring(connection: Connection, keyring_id: str) -> None:
    """The first caller's keyring becomes the database's. With another, every user would seem new."""
    claimed = connection.execute(queries("operations")["claim_keyring"], (keyring_id,)).fetchone()
    if claimed is not None and claimed[0] != keyring_id:
        raise SetupRequired(
            "This database was sealed with another keyring. Restore that one, or correct the settings."
        )


def require_servable(connection: Connection, keyring: Keyring) -> None:
    """On an empty database every known user would start a second chain. It precedes `require_keyring`."""
    sql = queries("recovery")
    [(unfinished, migrated)] = connection.execute(sql["state"])
    if unfinished:
        raise SetupRequired(
            "A restore or a rebuild did not finish, so the erasure ledger may not be applied. "
            "Run `mnemolog restore` or `mnemolog replay --from kafka` again."
        )
    if (
        migrated
        and not any(next(iter(connection.execute(sql["is_used"]))))
        and keyring.store.names("subjects")
    ):
        raise SetupRequired(
            "The database is empty, but the keyring has users. If Postgres was lost, run "
            "`mnemolog restore BACKUP` or `mnemolog replay --from kafka`. Otherwise correct the settings."
        )


def holds_data(connection: Connection) -> bool:
    """What an unfinished recovery left does not count."""
    sql = queries("recovery")
    [(unfinished, migrated)] = connection.execute(sql["state"])
    return bool(migrated and not unfinished and next(iter(connection.execute(sql["is_used"])))[1])
