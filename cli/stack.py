"""The commands of the local stack. Each imports what it needs, so that the others start fast."""

import logging
import os
import shlex
import signal
import time
from typing import TYPE_CHECKING, Annotated

import typer

from mnemolog.cli.options import AsJson
from mnemolog.cli.output import print_json, print_table

if TYPE_CHECKING:
    from mnemolog.infra.stack.report import Report


def up(
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once it is ready.")] = False,
) -> None:
    """Start the local stack: Kafka, Debezium, Postgres, Valkey, Milvus Lite, the workers and the service."""
    from mnemolog.infra.stack.control import Stack
    from mnemolog.infra.stack.report import client_file

    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if each == signal.SIGINT or signal.getsignal(each) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(each, _interrupt)
    stack, began = Stack(os.environ), time.monotonic()
    launcher = stack.up(lambda part: typer.echo(f"  {part} is ready", err=True))
    url = client_file(stack.home).url
    if launcher is None:
        typer.echo(f"mnemolog is running at {url}. New settings take effect after `mnemolog down`.")
        return
    for notice in state.notices if (state := stack.running()) else ():
        typer.echo(notice, err=True)
    ending = "`mnemolog down`" if detach else "Ctrl-C"
    typer.echo(f"mnemolog is ready at {url}, after {time.monotonic() - began:.0f} s. {ending} stops it.")
    if not detach:
        try:
            stack.follow(launcher)
        except KeyboardInterrupt:
            typer.echo("Stopped.")


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def down(
    parts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PART]...", help="Stop only these, until the next `up`.", show_default=False),
    ] = None,
) -> None:
    """Stop the local stack. Its data stays."""
    from mnemolog.infra.stack.control import Stack

    stack = Stack(os.environ)
    if parts:
        stack.stop(parts)
        typer.echo(f"Stopped {', '.join(parts)}, until `mnemolog up --detach`.")
    else:
        typer.echo("Stopped." if stack.down() else "Nothing was running.")


def status(as_json: AsJson = False) -> None:
    """Show each part, the connector and the lag. The exit status is 1 unless all is healthy."""
    from mnemolog.infra.stack.control import Stack
    from mnemolog.infra.stack.report import report

    found = report(Stack(os.environ).home)
    if found.cause and not as_json:
        typer.echo(f"Not healthy. {found.cause}\n")
    typer.echo(found.model_dump_json(indent=2) if as_json else _table(found))
    raise typer.Exit(0 if found.healthy else 1)


def _table(found: "Report") -> str:
    if not found.running and not any(part.pid for part in found.parts.values()):
        return f"No stack is running in {found.home}. Start it with `mnemolog up --detach`."
    lines = [f"{'PART':<11}{'STATE':<12}{'PID':<9}{'PORT':<7}RESTARTS"]
    for name, part in found.parts.items():
        state = part.state if part.state not in (None, "ready") else "ready" if part.healthy else "unhealthy"
        pid, port, restarts = (each or "-" for each in (part.pid, part.port, part.restarts))
        lines.append(f"{name:<11}{state:<12}{pid:<9}{port:<7}{restarts:<10}{part.detail or ''}".rstrip())
    events, vectors = ("unknown" if n is None else n for n in (found.pending.events, found.pending.vectors))
    lines += ["", f"Pending  events: {events}, vectors: {vectors}"]
    if found.held is not None:
        lines.append(f"Held     {found.held:,} for review" + " (`mnemolog reviews list`)" * bool(found.held))
    lines.append(f"Service  {found.url or '-'}")
    return "\n".join([*lines, f"Home     {found.home}"])


def doctor(as_json: AsJson = False) -> None:
    """Explain what is wrong with a deployment, and what to do. A fault gives exit status 1."""
    from mnemolog.infra.doctor import examine
    from mnemolog.infra.settings import load_settings

    logging.disable()  # the findings say it better than the clients' own warnings
    findings = examine(load_settings())
    if as_json:
        print_json({"findings": findings})
    else:
        print_table(("part", "state", ""), ((each.part, each.level, each.detail) for each in findings), "")
    raise typer.Exit(1 if any(each.level == "fault" for each in findings) else 0)


def env(
    kafka: Annotated[
        bool, typer.Option("--kafka", help="Print the broker's address and login, as librdkafka's settings.")
    ] = False,
) -> None:
    """Print the stack's URL and an admin key, for `eval "$(mnemolog env)"`."""
    from mnemolog.infra.settings import load_settings
    from mnemolog.infra.stack.control import Stack
    from mnemolog.infra.stack.report import client_file
    from mnemolog.infra.wiring import required

    if kafka:
        given = load_settings().kafka
        servers = given.public_servers or required(given.servers, "kafka.servers")
        for name, value in (given.client_config() | {"bootstrap.servers": servers}).items():
            typer.echo(f"{name}={value}")
        return
    client = client_file(Stack(os.environ).home)
    typer.echo(f"export MNEMOLOG_URL={shlex.quote(client.url)}")
    typer.echo(f"export MNEMOLOG_API_KEY={shlex.quote(client.api_key)}")


def prepare(
    wait: Annotated[float, typer.Option(min=1, help="Seconds to wait for each server.")] = 60.0,
    print_connector: Annotated[
        bool,
        typer.Option(
            "--print-connector", help="Print the connector's settings as JSON, and do not register it."
        ),
    ] = False,
) -> None:
    """Create the topics, migrate the schema and register the connector, on the servers in the settings."""
    from mnemolog.infra.connector import connector_config
    from mnemolog.infra.prepare import prepare_servers
    from mnemolog.infra.settings import load_settings

    settings = load_settings()
    prepare_servers(
        settings, wait, lambda line: typer.echo(line, err=print_connector), connector=not print_connector
    )
    if print_connector:
        print_json(connector_config(settings))


def register(app: typer.Typer) -> None:
    for command in (up, down, status, doctor, env, prepare):
        app.command()(command)
