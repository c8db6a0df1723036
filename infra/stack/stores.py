"""The three stores: Postgres, Valkey and Milvus Lite."""

import os
import pwd
import shutil
import sys
from pathlib import Path
from signal import SIGINT, SIGQUIT

import psycopg

from mnemolog.infra.stack.home import Home, Identity, write_private
from mnemolog.infra.stack.part import Part, run_tool
from mnemolog.infra.stack.ports import LOOPBACK, listens
from mnemolog.infra.stack.software import Software
from mnemolog.infra.stack.state import Stopping

POSTGRES_SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",  # A socket's path may have only about 100 characters.
    "wal_level": "logical",
    "max_connections": "100",
    "jit": "off",
    "log_checkpoints": "off",
    # Statements and the details of errors quote rows.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
MILVUS_LITE_ENVIRONMENT = {
    # With the default, flushing the memtable stalls an upsert for seconds.
    "MILVUS_LITE_MEMTABLE_MEMORY_LIMIT_BYTES": str(4 << 20),
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def local_postgres_url(identity: Identity, database: str = "mnemolog") -> str:
    return f"postgresql://mnemolog:{identity.postgres_password}@{LOOPBACK}:{identity.ports['postgres']}/{database}"


def postgres(home: Home, software: Software, identity: Identity) -> Part:
    folder, port = home.folder("postgres"), identity.ports["postgres"]
    user = _postgres_user()
    script = str(Path(__file__).with_name("unprivileged.py"))
    as_user = [sys.executable, "-I", "-S", script, *map(str, user)] if user else []

    def initialise() -> None:
        if user:
            # A copy of a home, made by root, has lost its owners.
            strays = any(each.stat().st_uid != user[0] for each in (folder, *folder.glob("data")))
            for path in (folder, *folder.rglob("*")) if strays else ():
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
            home, "postgres", [*as_user, software.program("initdb"), "-D", "new", *options, *locale], folder
        )
        (folder / "password").unlink()
        (folder / "new").rename(folder / "data")

    def has_database() -> bool:
        url = local_postgres_url(identity, "postgres")
        try:
            with psycopg.connect(url, autocommit=True, connect_timeout=3) as connection:
                if not connection.execute("SELECT 1 FROM pg_database WHERE datname = 'mnemolog'").fetchone():
                    connection.execute("CREATE DATABASE mnemolog")
        except psycopg.OperationalError:
            return False
        return True

    flags = [f"--{key}={value}" for key, value in POSTGRES_SETTINGS.items()]
    return Part(
        "postgres",
        [*as_user, software.program("postgres"), "-D", "data", f"--port={port}", *flags],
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


def valkey(home: Home, software: Software, identity: Identity) -> Part:
    folder, port = home.folder("valkey"), identity.ports["valkey"]
    config = (
        f"bind {LOOPBACK}",
        f"port {port}",
        f"requirepass {identity.valkey_password}",
        'save ""',
        "appendonly no",
        "maxmemory 256mb",
        "maxmemory-policy allkeys-lru",
        "crash-log-enabled no",
    )
    return Part(
        "valkey",
        [software.program("valkey-server"), "valkey.conf"],
        lambda: listens(port),
        folder,
        port,
        environment={"LC_ALL": "C"},
        before_start=lambda: write_private(folder / "valkey.conf", "\n".join(config) + "\n"),
    )


def milvus(home: Home, identity: Identity) -> Part:
    folder, port = home.folder("milvus"), identity.ports["milvus"]
    server = ["server", "--data-dir", str(folder / "data"), "--host", LOOPBACK, "--port", str(port)]
    return Part(
        "milvus",
        # With more than one thread, concurrent writers lose acknowledged rows.
        [sys.executable, "-P", "-m", "milvus_lite", *server, "--max-workers", "1"],
        lambda: listens(port),
        folder,
        port,
        environment=MILVUS_LITE_ENVIRONMENT,
        stopping=Stopping(signals=(SIGINT,)),
    )
