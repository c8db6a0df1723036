"""The keyring: subjects' keys, API keys' records and the erasure ledger, kept apart from the data."""

from mnemolog.sinks.keyring.credentials import Credentials
from mnemolog.sinks.keyring.ledger import Ledger
from mnemolog.sinks.keyring.outside import Outside
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Store
from mnemolog.sinks.keyring.subjects import ConfinedSubjects


class Keyring:
    """Touches the store on first use. Any call raises `ServiceUnavailable` while the store is unavailable."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.root = Root(store)
        self.subjects = ConfinedSubjects(store, self.root)
        self.credentials = Credentials(store, self.root)
        self.outside = Outside(store, self.root)
        self.ledger = Ledger(store, self.root, self.subjects, self.outside)

    def catch_up(self) -> None:
        """Drops now the keys that another process has erased or revoked, which would else take a moment."""
        self.subjects.cache.drop_erased()
        self.credentials.drop_cached()

    def close(self) -> None:
        self.subjects.cache.close()
        self.store.close()
