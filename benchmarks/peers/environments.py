"""The peers' environments and their Postgres. It needs uv, and micromamba for conda-forge."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from mnemolog.infra.stack.ports import Claims

ROOT = Path(__file__).parents[2]
PEERS = {
    "mem0": ["mem0ai[nlp]==2.2.1", "psycopg[binary,pool]"],
    "hindsight": ["hindsight-api-slim==1.2.0"],
    "hindsight_full": ["hindsight-api-slim==1.2.0"],
    "langgraph": ["langgraph-checkpoint-postgres==3.2.0", "psycopg[binary]"],
}
EMBEDDER = ["huggingface-hub", "msgspec", "numpy", "onnx", "onnxruntime", "sentencepiece", "tokenizers"]
EMBEDDER += ["openai", "psutil", "pydantic-settings"]


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def python_of(folder, peer):
    python = folder / peer / "bin/python"
    if not python.exists():
        run("uv", "venv", "-q", "--python", "3.11", folder / peer)
    run("uv", "pip", "install", "-q", "--python", python, "-e", ROOT, *PEERS[peer], *EMBEDDER)
    if peer == "hindsight_full":  # the reranker needs a newer one than Hindsight's unused clients allow
        run("uv", "pip", "install", "-q", "--python", python, "--no-deps", "tokenizers>=1.0")
    if peer == "mem0":  # its keyword search wants spaCy's English model, which is not on PyPI
        prefix = _conda(folder / "spacy", "--no-deps", "spacy-model-en_core_web_sm")
        for package in prefix.glob("en_core_web_sm*"):
            target = folder / peer / "lib/python3.11/site-packages" / package.name
            shutil.copytree(package, target, dirs_exist_ok=True)
        run(python, "-c", "import en_core_web_sm")
    return python


def _conda(prefix, *packages):
    if not prefix.exists():
        run("micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", *packages)
    return prefix


@contextmanager
def postgres(folder):
    """Gives a function that makes a database. It has default settings, on loopback, and is thrown away."""
    programs, port = _conda(folder / "pg", "postgresql", "pgvector") / "bin", Claims().pick([])
    user, password = "nobody" if os.geteuid() == 0 else None, os.urandom(16).hex()
    url = f"postgresql://postgres:{password}@127.0.0.1:{port}"

    def database(name):
        with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{url}/{name}"

    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)
        Path(home, "password").write_text(password)
        options = {"user": user, "cwd": home, "stdout": subprocess.DEVNULL}
        run(
            programs / "initdb",
            "-Ddata",
            "-Upostgres",
            "-Ascram-sha-256",
            "--pwfile=password",
            "-EUTF8",
            **options,
        )
        run(programs / "pg_ctl", "-Ddata", "-llog", "-o", f"-p {port} -h 127.0.0.1 -k ''", "start", **options)
        try:
            yield database
        finally:
            run(programs / "pg_ctl", "-Ddata", "stop", **options)
