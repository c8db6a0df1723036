"""The files of one local stack, and the ports and passwords that it keeps between runs."""

import fcntl
import os
import secrets
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from mnemolog.infra.settings import RESOLVED_FILE
from mnemolog.schemas.errors import SetupRequired

Record = TypeVar("Record", bound=BaseModel)


def _secret() -> Any:
    return Field(default_factory=lambda: secrets.token_hex(24), repr=False)


class Identity(BaseModel):
    """What must stay the same for as long as the data does."""

    cluster_id: str = Field(default_factory=lambda: "m" + uuid.uuid4().hex[:20] + "A")  # 16 bytes in base64.
    # A secret that an older home lacks is made when this is read, and saved by the next start.
    postgres_password: str = _secret()
    postgres_superuser_password: str = _secret()
    valkey_password: str = _secret()
    kafka_password: str = _secret()
    kafka_agent_password: str = _secret()
    kafka_compliance_password: str = _secret()
    connect_password: str = _secret()
    milvus_password: str = _secret()
    ports: dict[str, int] = {}


class ClientFile(BaseModel):
    """How the SDK finds the stack."""

    url: str
    api_key: str = Field(repr=False)


@dataclass(frozen=True, slots=True)
class Home:
    root: Path

    @property
    def identity(self) -> Path:
        return self.root / "identity.json"

    @property
    def resolved(self) -> Path:
        return self.root / RESOLVED_FILE

    @property
    def client(self) -> Path:
        return self.root / "client.json"

    @property
    def run(self) -> Path:
        return self.root / "run"

    @property
    def state(self) -> Path:
        return self.run / "state.json"

    @property
    def launcher_lock(self) -> Path:
        return self.run / "launcher.lock"

    def stop_marker(self, part: str) -> Path:
        """While this file exists, the launcher keeps the part stopped."""
        return self.run / f"{part}.stopped"

    def clear_stop_markers(self) -> None:
        for stop_marker in self.run.glob("*.stopped"):
            stop_marker.unlink(missing_ok=True)

    def folder(self, part: str) -> Path:
        folder = self.root / part
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def log(self, part: str) -> Path:
        return self.root / "logs" / f"{part}.log"

    def log_end(self, part: str, lines: int = 20) -> str:
        try:
            with self.log(part).open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - 65_536))
                text = log.read().decode(errors="replace")
        except FileNotFoundError:
            return ""
        telling = [line[:400] for line in text.splitlines() if not line.startswith(("\tat ", "\t... "))]
        return "\n".join(telling[-lines:])

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.root.stat().st_uid != os.geteuid() and self.identity.exists():
            raise SetupRequired(f"The stack in {self.root} is another user's. Run as that user.")
        self.folder("run")
        self.folder("logs")


def read_record(file: Path, kind: type[Record]) -> Record | None:
    try:
        return kind.model_validate_json(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        raise SetupRequired(f"Cannot read {file}. Run as the stack's owner.") from None
    except ValidationError:
        raise SetupRequired(f"{file} is damaged. Restore it from a backup, or delete it.") from None


def write_private(file: Path, text: str) -> None:
    """For the owner alone, and whole or not at all, even in a power cut."""
    descriptor, temporary = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as content:
            content.write(text)
            content.flush()
            os.fsync(descriptor)
        Path(temporary).replace(file)
    finally:
        Path(temporary).unlink(missing_ok=True)


@contextmanager
def locked(file: Path, *, wait: bool = True) -> Iterator[None]:
    """The kernel releases it if the process dies. Without `wait`, raises `BlockingIOError` if it is held."""
    with file.open("a") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
