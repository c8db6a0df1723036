"""The three stores: Postgres, Valkey and Milvus Lite."""

import os
import pwd
import shutil
import sys
from pathlib import Path
from signal import SIGINT, SIGQUIT
from typing import Any

import psycopg

from mnemolog.infra.stack.home import Home, Identity, write_private
from mnemolog.infra.stack.lock import DATA
from mnemolog.infra.stack.parts import PartSpec, Stopping, run_tool
from mnemolog.infra.stack.ports import LOOPBACK, listens
from mnemolog.infra.stack.software import Software

POSTGRES_SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",  # A socket's path may have only about 100 characters.
    "wal_level": "logical",
    "max_connections": "300",
    "jit": "off",
    "log_checkpoints": "off",
    # Statements and the details of errors quote rows.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
MILVUS_LITE_ENVIRONMENT = {
    # With the default, flushing the memtable stalls an upsert for seconds.
    "MILVUS_LITE_MEMTABLE_MEMORY_LIMIT_BYTES": str(4 << 20),
    # By default most of what a merge of files has freed is kept, which triples what a vector takes.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_ARENA_MAX": "2",
    "MALLOC_MMAP_THRESHOLD_": str(256 << 10),
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def local_postgres_url(identity: Identity, database: str = "mnemolog", *, superuser: bool = False) -> str:
    """No part of the stack connects as the superuser. It is there for the home's owner."""
    login = f"mnemolog:{identity.postgres_password}"
    login = f"postgres:{identity.postgres_superuser_password}" if superuser else login
    return f"postgresql://{login}@{LOOPBACK}:{identity.ports['postgres']}/{database}"


def demotion(identity: Identity) -> str:
    """The SQL that takes the superuser's rights from the role `mnemolog`. The passwords are hexadecimal."""
    return (
        (DATA / "demote.sql")
        .read_text(encoding="utf-8")
        .format(password=identity.postgres_password, superuser_password=identity.postgres_superuser_password)
    )


def postgres(home: Home, software: Software, identity: Identity) -> PartSpec:
    folder, port = home.folder("postgres"), identity.ports["postgres"]
    user = _postgres_user()
    script = str(Path(__file__).with_name("confine.py"))
    confined = [sys.executable, "-I", "-S", script, *map(str, user or (os.geteuid(), os.getegid()))]

    def initialise() -> None:
        if user:
            # A copy of a home, made by root, has lost its owners.
            wrong_owner = any(each.stat().st_uid != user[0] for each in (folder, *folder.glob("data")))
            for path in (folder, *folder.rglob("*")) if wrong_owner else ():
                os.chown(path, *user, follow_symlinks=False)
        if (folder / "data").exists():
            return
        shutil.rmtree(folder / "new", ignore_errors=True)
        write_private(folder / "password", identity.postgres_password)
        if user:
            os.chown(folder / "password", *user)
        options = ["--username=mnemolog", "--pwfile=password", "--auth=scram-sha-256", "--no-instructions"]
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        run_tool(
            home, "postgres", [*confined, software.program("initdb"), "-D", "new", *options, *locale], folder
        )
        (folder / "password").unlink()
        (folder / "new").rename(folder / "data")

    def connect(database: str, *, superuser: bool = False) -> psycopg.Connection[Any]:
        url = local_postgres_url(identity, database, superuser=superuser)
        return psycopg.connect(url, autocommit=True, connect_timeout=3)

    def has_database() -> bool:
        try:
            with connect("postgres") as connection:
                is_superuser = connection.info.parameter_status("is_superuser") == "on"
                exists = connection.execute("SELECT 1 FROM pg_database WHERE datname = 'mnemolog'").fetchone()
            if not exists:
                with connect("postgres", superuser=not is_superuser) as connection:
                    connection.execute("CREATE DATABASE mnemolog OWNER mnemolog")
            if is_superuser:
                with connect("mnemolog") as connection:
                    connection.execute(demotion(identity).encode())
        except psycopg.OperationalError:
            return False
        return True

    flags = [f"--{key}={value}" for key, value in POSTGRES_SETTINGS.items()]
    return PartSpec(
        "postgres",
        [*confined, software.program("postgres"), "-D", "data", f"--port={port}", *flags],
        has_database,
        folder,
        port,
        environment={"LC_ALL": "C"},
        before_start=initialise,
        # A fast shutdown waits for Debezium to confirm the last change. An immediate one loses nothing.
        stopping=Stopping(signals=(SIGINT, SIGQUIT), grace=4.0),
    )


def _postgres_user() -> tuple[int, int] | None:
    if os.geteuid() != 0:
        return None
    try:
        nobody = pwd.getpwnam("nobody")
    except KeyError:
        return 65534, 65534
    return nobody.pw_uid, nobody.pw_gid


def valkey_config(identity: Identity) -> str:
    """For a cache, of which nothing reaches a disk."""
    return f"""requirepass {identity.valkey_password}
save ""
appendonly no
maxmemory 256mb
maxmemory-policy allkeys-lru
crash-log-enabled no
"""


def valkey(home: Home, software: Software, identity: Identity) -> PartSpec:
    folder, port = home.folder("valkey"), identity.ports["valkey"]
    config = f"bind {LOOPBACK}\nport {port}\n{valkey_config(identity)}"
    return PartSpec(
        "valkey",
        [software.program("valkey-server"), "valkey.conf"],
        lambda: listens(port),
        folder,
        port,
        environment={"LC_ALL": "C"},
        before_start=lambda: write_private(folder / "valkey.conf", config),
    )


def milvus_token(identity: Identity) -> str:
    return f"root:{identity.milvus_password}"


def milvus(home: Home, identity: Identity) -> PartSpec:
    folder, port = home.folder("milvus"), identity.ports["milvus"]
    return PartSpec(
        "milvus",
        [sys.executable, "-P", "-m", "mnemolog.infra.stack.milvus_server", str(folder / "data"), str(port)],
        lambda: listens(port),
        folder,
        port,
        environment=MILVUS_LITE_ENVIRONMENT | {"MNEMOLOG_MILVUS_TOKEN": milvus_token(identity)},
        stopping=Stopping(signals=(SIGINT,)),
    )
