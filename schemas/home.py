"""Where a local stack keeps its state. The SDK and the servers must agree on it."""

from collections.abc import Mapping
from pathlib import Path


def home_of(environ: Mapping[str, str]) -> Path:
    if home := environ.get("MNEMOLOG_HOME"):
        return Path(home).expanduser()
    return Path(environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser() / "mnemolog"
