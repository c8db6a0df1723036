"""The long-running processes of a deployment."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from mnemolog.infra.workers import PROCESSORS
from mnemolog.schemas.errors import MnemologError, describe_failure

MetricsPort = Annotated[
    int | None, typer.Option(min=1, max=65535, help="Serve metrics there too, with no key, on service.host.")
]


def serve(metrics_port: MetricsPort = None) -> None:
    """Run the HTTP service."""
    from mnemolog.infra import service_processes
    from mnemolog.infra.settings import load_settings

    raise typer.Exit(service_processes.serve(load_settings(), metrics_port))


def worker(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help=f"{', '.join(PROCESSORS)}. The default is all."),
    ] = None,
    instance: Annotated[
        str | None, typer.Option(help="A name of this worker alone, so that a restart needs no rebalance.")
    ] = None,
    ready_file: Annotated[Path | None, typer.Option(help="Touched once it has its partitions.")] = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Run stream processors."""
    from mnemolog.infra.run_processors import run_worker
    from mnemolog.infra.settings import load_settings

    code = 0
    try:
        run_worker(load_settings(), names or [], instance, ready_file, metrics_port)
    except MnemologError:
        raise
    except Exception as error:  # noqa: BLE001
        logging.getLogger(__name__).error("The worker is ending: %s", describe_failure(error))
        code = 1
    # Faust's threads and a batch in mid-retry would hold the process. Nothing unacknowledged is lost.
    os._exit(code)


def register(app: typer.Typer) -> None:
    app.command()(serve)
    app.command()(worker)
