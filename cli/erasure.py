"""`mnemolog erase`, and the commands round it."""

import signal
import sys
import threading
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mnemolog.cli.options import AsJson, connect
from mnemolog.cli.output import print_json, print_table, printable
from mnemolog.schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from mnemolog.schemas.erasure import Erasure

erasures = typer.Typer(help="Follow erasures, and check their certificates.", no_args_is_help=True)
sinks = typer.Typer(help="Stores of your own that erasures wait for.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    app.command()(erase)
    app.command()(mentions)
    app.add_typer(erasures, name="erasures")
    app.add_typer(sinks, name="sinks")


def erase(
    user: Annotated[str | None, typer.Option(help="Whom to erase, or whose session or memory.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this conversation session of the user's.")] = None,
    memory: Annotated[str | None, typer.Option(help="Only this memory, by its id.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's writes: for --user, or all.")] = None,
    tenant: Annotated[str | None, typer.Option(help="The key's whole tenant, by its name.")] = None,
    mention: Annotated[
        list[str] | None, typer.Option(help="Also this memory of another user's, by its id; repeat it.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
    reference: Annotated[str | None, typer.Option(help="A ticket number, say; no personal data.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    wait: Annotated[bool, typer.Option(help="Wait until every sink has purged.")] = True,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds to wait.")] = 60.0,
    as_json: AsJson = False,
) -> None:
    """Erase a user, or another scope, from every store, for good. Exit status 3: it is still under way."""
    from mnemolog.schemas.erasure import FINISHED, ErasureRequest
    from mnemolog.schemas.fields import parse

    named = {"tenant": tenant, "memory": memory, "session": session, "agent": agent, "user": user}
    given = {name: value for name, value in named.items() if value is not None}
    if not given and not mention:
        raise InvalidRequest("Say what to erase: --user, with --session, or --memory, --agent or --tenant.")
    asked: dict[str, Any] = {
        name if name == "tenant" else f"{name}_id": value for name, value in given.items()
    }
    asked |= {"scope": next(iter(given), "user"), "memory_ids": mention or None, "dry_run": dry_run}
    parse(ErasureRequest, asked)
    if not (yes or dry_run):
        whose = " of ".join(f"{name} {printable(value)}" for name, value in given.items())
        parts = [whose and f"all data of {whose}", f"{len(mention)} mention(s)" if mention else ""]
        typer.confirm(
            f"Erase {' and '.join(filter(None, parts))}? It cannot be undone.", abort=True, err=True
        )
    with connect(timeout=30.0) as client:
        erasure = client.erase(**asked, reference=reference, wait=wait, timeout=timeout)
    _report(erasure, as_json)
    if wait and not dry_run and erasure.status not in FINISHED:
        raise typer.Exit(3)


def mentions(
    terms: Annotated[list[str], typer.Argument(help="A person's names and ids.")], as_json: AsJson = False
) -> None:
    """Find the memories of any user that name a person. `erase --mention` takes their ids."""
    with connect(timeout=30.0) as client:
        found = list(client.mentions(terms))
    if as_json:
        return print_json(found)
    rows = ((memory.id, memory.user_id, memory.status, memory.text) for memory in found)
    return print_table(("id", "user", "status", "text"), rows, "No memory has any of these.")


@erasures.command()
def show(
    id: Annotated[str | None, typer.Argument(help="The erasure's id.")] = None,
    reference: Annotated[str | None, typer.Option(help="In place of the id.")] = None,
    as_json: AsJson = False,
) -> None:
    """An erasure's progress and receipts. With --json it holds the certificate."""
    with connect(timeout=30.0) as client:
        _report(client.erasure(id, reference=reference), as_json)


@erasures.command("list")
def list_erasures(
    open: Annotated[bool, typer.Option("--open", help="Only those that are not finished.")] = False,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """The tenant's erasures, the newest first."""
    with connect(timeout=30.0) as client:
        found = list(islice(client.erasures(open=open), limit))
    if as_json:
        return print_json(found)
    rows = ((e.id, e.requested_at, e.scope, e.reference, _state(e), ", ".join(e.waiting_for)) for e in found)
    return print_table(
        ("id", "requested", "scope", "reference", "status", "waiting for"), rows, "No erasures."
    )


@erasures.command()
def key() -> None:
    """Print the public key that checks certificates. Keep a copy apart from the deployment."""
    with connect(timeout=30.0) as client:
        typer.echo(client.signing_key().public_key)


@erasures.command()
def verify(
    file: Annotated[Path, typer.Argument(help="A certificate, or an erasure, as JSON; - is standard input.")],
    key: Annotated[str, typer.Option(help="What `mnemolog erasures key` printed.")],
    as_json: AsJson = False,
) -> None:
    """Check a certificate's signature, with no service. Exit status 1 if it does not hold."""
    from mnemolog.schemas.certificate import verify_certificate

    try:
        content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    except OSError as error:
        raise InvalidRequest(f"Cannot read {file}: {error.strerror}.") from None
    valid = verify_certificate(content, key)
    if as_json:
        return print_json(valid)
    typer.echo(
        f"Valid: erasure {valid.erasure_id}, scope {valid.scope}, reference {printable(valid.reference)},"
    )
    asked_at, purged_at = printable(valid.requested_at), printable(valid.purged_at)
    typer.echo(f"asked by {valid.operator} at {asked_at}, purged at {purged_at}.")
    if valid.searched:
        typer.echo(f"Searched: {printable(valid.searched.detail)}")
    if valid.unconfirmed:
        typer.echo(f"No receipt came from: {', '.join(valid.unconfirmed)}.")
    print_table(("sink", "rows", "at"), ((r.sink, r.count, r.time) for r in valid.receipts), "No receipts.")
    remains = ((each.what, each.until or "no set end", each.detail) for each in valid.remains)
    return print_table(("remains", "until", "detail"), remains, "")


@erasures.command()
def bridge(
    topic: Annotated[str, typer.Argument(help='Holds records like {"user_id": "...", "reference": "..."}.')],
    results: Annotated[str | None, typer.Option(help="The default is TOPIC.results.")] = None,
    servers: Annotated[str | None, typer.Option(help="The Kafka cluster, if it is not mnemolog's.")] = None,
) -> None:
    """Erase whom a topic of your own names, and publish each result against its reference."""
    from mnemolog.producers.kafka.bridge import Bridge

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    kafka = {"bootstrap.servers": servers} if servers else None
    with connect(timeout=30.0) as client, Bridge(topic, results, client, kafka=kafka) as running:
        typer.echo(f"Reading {running.topic}; results go to {running.results}.", err=True)
        running.run(stop)


@sinks.command()
def add(
    name: str,
    public_key: Annotated[str, typer.Option(help="X25519, in base64, as from `Sink.new_keys()`.")],
    scope: Annotated[list[str] | None, typer.Option(help="Also memory, session or agent; repeat it.")] = None,
) -> None:
    """Make later erasures wait for this sink's receipt."""
    scopes: Any = scope or ()
    with connect(timeout=30.0) as client:
        sink = client.register_sink(name, public_key, scopes=scopes)
    typer.echo(f"Erasures of scope {', '.join(sink.scopes)} now wait for {sink.name}.")


@sinks.command("list")
def list_sinks(as_json: AsJson = False) -> None:
    """The tenant's outside sinks."""
    with connect(timeout=30.0) as client:
        found = client.sinks().sinks
    if as_json:
        return print_json(found)
    rows = ((sink.name, ", ".join(sink.scopes), sink.registered_at) for sink in found)
    return print_table(("name", "scopes", "registered"), rows, "No outside sinks.")


@sinks.command()
def remove(name: str) -> None:
    """Erasures that wait for it then finish, and their certificates name it as unconfirmed."""
    with connect(timeout=30.0) as client:
        client.remove_sink(name)


def _state(erasure: "Erasure") -> str:
    return f"{erasure.status} (overdue)" if erasure.overdue else erasure.status


def _report(erasure: "Erasure", as_json: bool) -> None:
    if erasure.warning:
        typer.echo(erasure.warning, err=True)
    if as_json:
        print_json(erasure)
        return
    if counts := erasure.counts:
        typer.echo(f"It would erase {counts.memories:,} memories of {counts.users:,} user(s).")
        return
    typer.echo(f"Erasure {erasure.id}: {_state(erasure)}")
    if erasure.repeated:
        typer.echo(
            f"This repeats the request of {printable(erasure.requested_at)}, and erased nothing newer."
        )
    rows = [(receipt.sink, receipt.count, receipt.time) for receipt in erasure.receipts]
    print_table(
        ("sink", "rows", "at"),
        [*rows, *((s, "", "waiting") for s in erasure.waiting_for)],
        "Nothing was stored.",
    )
    if erasure.certificate is not None:
        typer.echo(f"Its signed certificate: mnemolog erasures show {erasure.id} --json")
