"""The `mnemolog` program: it prints our errors as one line, and says what a light install lacks."""

import os
import sys
from importlib.util import find_spec

from mnemolog.schemas.errors import MnemologError


def main() -> None:
    # Its threads spin after each small product, on the cores that the embedder needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if find_spec("typer") is None or find_spec("faust") is None:
        sys.exit('The mnemolog command needs the server extra: install "mnemolog[server]".')
    from mnemolog.cli.app import create_app

    try:
        create_app()(prog_name="mnemolog")
    except MnemologError as error:
        sys.exit(f"error: {error}")
