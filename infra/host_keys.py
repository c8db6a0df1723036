"""Work on API keys straight in the keyring, by whoever has the host. The stack need not be running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from mnemolog.infra.settings import Settings
from mnemolog.infra.wiring import Wiring
from mnemolog.schemas.access import Key
from mnemolog.schemas.errors import NotFound, ServiceUnavailable, SetupRequired
from mnemolog.service.keys import KeyDesk
from mnemolog.sinks.postgres.acts import host_operator, record_act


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
