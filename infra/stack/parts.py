"""The parts that the launcher keeps alive, its one-time steps, and the file that gives their state."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from mnemolog.infra.stack.home import Home, read_record
from mnemolog.infra.stack.processes import Process, end
from mnemolog.schemas.errors import SetupRequired

Phase = Literal["waiting", "starting", "ready", "restarting", "stopping", "stopped"]


class Stopping(BaseModel, frozen=True):
    """How to end a part. Clients go first, so that they can hand in their offsets."""

    signals: tuple[int, ...] = (15,)
    grace: float = 10.0
    client: bool = False


@dataclass(frozen=True, slots=True)
class PartSpec:
    name: str
    command: Sequence[str]
    is_ready: Callable[[], bool]
    folder: Path | None = None
    port: int | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    needs: tuple[str, ...] = ()
    before_start: Callable[[], None] = lambda: None
    stopping: Stopping = field(default_factory=Stopping)


@dataclass(frozen=True, slots=True)
class SetupStep:
    name: str
    purpose: str  # Completes "Cannot ...".
    run: Callable[[], str | None]  # It may give a notice, which `up` prints.
    needs: tuple[str, ...] = ()  # A name that is not in the plan is an outside server.


class PartState(BaseModel):
    phase: Phase = "waiting"
    process: Process | None = None
    port: int | None = None
    stopping: Stopping = Stopping()
    restarts: int = 0
    failed_starts: int = 0  # In a row.
    fault: str | None = None

    @property
    def alive(self) -> bool:
        return self.process is not None and self.process.alive

    @property
    def ready(self) -> bool:
        return self.phase == "ready" and self.alive


class StackState(BaseModel):
    launcher: Process
    parts: dict[str, PartState] = {}
    started: bool = False  # Everything has been ready once.
    closing: bool = False
    failure: str | None = None
    notices: list[str] = []


def read_state(home: Home) -> StackState | None:
    return read_record(home.state, StackState)


def end_orphans(state: StackState | None) -> int:
    """Ends the parts that outlived their launcher, and counts them."""
    orphans = (
        [(part.process, part.stopping) for part in state.parts.values() if part.process] if state else []
    )
    orphans = [(process, how) for process, how in orphans if process.alive]
    for clients in (True, False):
        with ThreadPoolExecutor(8) as pool:
            ending = [
                pool.submit(end, each, how.signals, how.grace)
                for each, how in orphans
                if how.client == clients
            ]
        for future in ending:
            future.result()
    return len(orphans)


def run_tool(home: Home, part: str, command: Sequence[str], folder: Path) -> None:
    with home.log(part).open("ab") as log:
        code = subprocess.call(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    if code:
        raise SetupRequired(f"the set-up of its data folder ended with code {code}")
