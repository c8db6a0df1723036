"""Opens the keyring that the settings name, and makes API keys in it, so that the first needs no other."""

from contextlib import closing, suppress

from mnemolog.infra.settings import Settings
from mnemolog.schemas.access import DEFAULT_TENANT, KeyRequest
from mnemolog.schemas.errors import NotAuthenticated, SetupRequired
from mnemolog.schemas.fields import parse
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.mirror import Mirrored
from mnemolog.sinks.keyring.store import SqliteStore, Store


def open_keyring(settings: Settings) -> Keyring:
    store, mirror = _store(settings), settings.keyring.ledger_mirror
    return Keyring(Mirrored(store, mirror) if mirror else store)


def _store(settings: Settings) -> Store:
    file = SqliteStore(settings.keyring_path)
    if settings.keyring.url is None:
        return file
    if settings.keyring_path.exists() and file.retired() is None:
        raise SetupRequired(
            f"keyring.url is set, but the keyring is still in {settings.keyring_path}. "
            "Run `mnemolog keyring move`."
        )
    return _vault(settings)


def move_keyring(settings: Settings) -> int:
    from mnemolog.infra.stack.control import Stack
    from mnemolog.sinks.keyring.moving import move

    if not settings.keyring_path.exists():
        raise SetupRequired(f"There is no keyring in {settings.keyring_path}. Set MNEMOLOG_KEYRING_PATH.")
    if Stack({"MNEMOLOG_HOME": str(settings.home)}).running():
        raise SetupRequired("The stack is running. Run `mnemolog down` first.")
    with closing(SqliteStore(settings.keyring_path)) as file, closing(_vault(settings, moving=True)) as vault:
        return move(file, vault)


def _vault(settings: Settings, *, moving: bool = False) -> Store:
    from mnemolog.sinks.keyring.vault import VaultStore
    from mnemolog.sinks.keyring.vault_api import VaultAddress

    given = settings.keyring
    if given.url is None or not (given.token or given.token_file):
        raise SetupRequired(
            "Vault needs MNEMOLOG_KEYRING_URL, and MNEMOLOG_KEYRING_TOKEN or MNEMOLOG_KEYRING_TOKEN_FILE."
        )
    token = given.token.get_secret_value().strip() if given.token and not given.token_file else None
    address = VaultAddress(
        given.url, given.mount, given.folder, token, given.token_file, given.namespace, given.ca_file
    )
    return VaultStore(address, moving=moving)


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
