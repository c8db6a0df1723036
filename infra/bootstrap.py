"""Makes API keys straight in the keyring, so that the first needs no other."""

from contextlib import closing, suppress

from mnemolog.infra.settings import Settings
from mnemolog.schemas.access import DEFAULT_TENANT, KeyRequest
from mnemolog.schemas.errors import NotAuthenticated
from mnemolog.schemas.fields import parse
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.store import SqliteStore


def open_keyring(settings: Settings) -> Keyring:
    return Keyring(SqliteStore(settings.keyring_path))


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
