"""Makes Compose's secrets at its first start: `python -m mnemolog.infra.stack.compose FOLDER`.

Each folder in FOLDER is a volume that only one kind of container mounts. The containers run as different
users, so the files in a volume are readable by all who have it.
"""

import json
import secrets
import sys
from pathlib import Path

from mnemolog.infra.settings import KafkaSettings, load_settings
from mnemolog.infra.stack import kafka, stores
from mnemolog.infra.stack.home import Identity, read_record, write_private
from mnemolog.infra.stack.plan import logins

MOUNT = "/run/mnemolog"


def files(identity: Identity, prefix: str) -> dict[str, str]:
    """By their paths in FOLDER."""
    values = {name: value for server in logins(identity).values() for name, value in server.items()}
    values["postgres.url"] = f"postgresql://mnemolog:{identity.postgres_password}@postgres:5432/mnemolog"
    values["valkey.url"] = f"valkey://:{identity.valkey_password}@valkey:6379/0"
    own = {name.removeprefix("kafka."): value for name, value in logins(identity)["kafka"].items()}
    broker = KafkaSettings.model_validate(own | {"servers": "kafka:19092", "prefix": prefix})
    listener = {"listeners": "http://0.0.0.0:8083", "rest.advertised.host.name": "connect"}
    worker = kafka.connect_files(broker, identity, listener | {"plugin.path": "/opt/plugins"}, f"{MOUNT}/")
    return {
        "app/mnemolog.toml": "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items()),
        "kafka/jaas.conf": f"KafkaServer {{ {kafka.broker_logins(identity)} }};\n",
        **{f"connect/{name}": text for name, text in worker.items()},
        "connect/postgres-password": identity.postgres_password,
        "postgres/password": identity.postgres_superuser_password,
        "postgres/demote.sql": stores.demotion(identity),
        "valkey/valkey.conf": stores.valkey_config(identity),
        "milvus/password": identity.milvus_password,
    }


def write_secrets(folder: Path, prefix: str) -> None:
    """Later starts keep the secrets, and write the files again."""
    kept = folder / "app" / "identity.json"
    identity = read_record(kept, Identity) or Identity()
    kept.parent.mkdir(exist_ok=True)
    write_private(kept, identity.model_dump_json(indent=1))
    wanted = files(identity, prefix)
    if not (folder / "grafana/password").exists():
        wanted["grafana/password"] = secrets.token_hex(12)
    for name, text in wanted.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_private(folder / name, text)
        (folder / name).chmod(0o644)


if __name__ == "__main__":
    write_secrets(Path(sys.argv[1]), load_settings().kafka.prefix)
