"""Work done directly in the keyring by whoever has the host: API keys, and the move to Vault.

The stack need not be running, and the first API key needs no other.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from mnemolog.infra.settings import Settings
from mnemolog.infra.wiring import Wiring, open_keyring, open_vault
from mnemolog.schemas.access import DEFAULT_TENANT, Key, KeyRequest
from mnemolog.schemas.errors import NotAuthenticated, NotFound, ServiceUnavailable, SetupRequired
from mnemolog.schemas.fields import parse
from mnemolog.service.keys import KeyDesk
from mnemolog.sinks.keyring.store import SqliteStore
from mnemolog.sinks.postgres.acts import host_operator, record_act


def create_key(settings: Settings, tenant: str, agent: str, role: str) -> str:
    request = parse(KeyRequest, {"tenant": tenant, "agent": agent, "role": role})
    with closing(open_keyring(settings)) as keyring:
        return keyring.credentials.create(request.tenant, request.agent, request.role)


def admin_key(settings: Settings, existing: str | None) -> str:
    """`existing` if it is still valid, else a new admin key of the default tenant."""
    if existing:
        with closing(open_keyring(settings)) as keyring, suppress(NotAuthenticated):
            keyring.credentials.authenticate(existing)
            return existing
    return create_key(settings, DEFAULT_TENANT, "admin", "admin")


@contextmanager
def key_desk(settings: Settings, *, tenant: str | None = None, of_key: str = "") -> Iterator[KeyDesk]:
    """For a tenant, or for the tenant of the key with the id `of_key`."""
    with closing(Wiring(settings)) as wiring:
        if tenant is None:
            found = wiring.keyring.credentials.get(of_key) if of_key.isascii() and of_key.isalnum() else None
            if found is None:
                raise NotFound("There is no key with this id. `mnemolog keys list` shows them.")
            tenant = found.tenant
        operator = host_operator(tenant).model_copy(update={"trust": "verified"})

        def end_offsets() -> dict[int, int]:
            return wiring.stores.kafka.offsets(wiring.stores.kafka.topics.events)

        def record(action: str, key: Key) -> None:
            # With no Postgres, the key's own record still shows when it was made and revoked.
            with suppress(ServiceUnavailable, SetupRequired):
                record_act(wiring.database, operator, action, key=key.id, for_agent=key.agent, role=key.role)

        yield KeyDesk(wiring.keyring, operator, end_offsets, record)


def move_keyring(settings: Settings) -> int:
    from mnemolog.sinks.keyring.move_to_vault import move

    if not settings.keyring_path.exists():
        raise SetupRequired(f"There is no keyring in {settings.keyring_path}. Set MNEMOLOG_KEYRING_PATH.")
    with (
        closing(SqliteStore(settings.keyring_path)) as file,
        closing(open_vault(settings, moving=True)) as vault,
    ):
        return move(file, vault)
