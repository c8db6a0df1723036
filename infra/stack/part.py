"""What the launcher runs: parts, which it keeps alive, and steps, which it takes once."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mnemolog.infra.stack.home import Home
from mnemolog.infra.stack.state import Stopping
from mnemolog.schemas.errors import SetupRequired


@dataclass(frozen=True, slots=True)
class Part:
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
class Step:
    name: str
    purpose: str  # Completes "Cannot ...".
    run: Callable[[], str | None]  # It may give a notice, which `up` prints.
    needs: tuple[str, ...] = ()  # A name that is not in the plan is an outside server.


def run_tool(home: Home, part: str, command: Sequence[str], folder: Path) -> None:
    with home.log(part).open("ab") as log:
        code = subprocess.call(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    if code:
        raise SetupRequired(f"the set-up of its data folder ended with code {code}")
