"""`mnemolog import` and `mnemolog consume`."""

import signal
import sys
import threading
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mnemolog.cli.options import AsJson, connect

if TYPE_CHECKING:
    from mnemolog.producers.importers.importer import ImportReport

MapOption = Annotated[
    str | None,
    typer.Option("--map", metavar="FILE", help="A mapping, for any other shape; or a shipped one's name."),
]


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


class Decimal(StrEnum):
    point = "point"
    comma = "comma"


class Format(StrEnum):
    jsonl = "jsonl"
    json = "json"
    csv = "csv"


def register(app: typer.Typer) -> None:
    app.command("import")(import_command)
    app.command()(consume)


def import_command(
    file: Annotated[Path, typer.Argument(help="JSON Lines, JSON or CSV; - is standard input.")],
    user: Annotated[str | None, typer.Option(help="The user of rows that name none.")] = None,
    session: Annotated[str | None, typer.Option(help="The session of rows that name none.")] = None,
    timezone: Annotated[str | None, typer.Option(help="The IANA zone of times with no offset.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2026.")] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="The decimal mark of a CSV's numbers.")] = None,
    encoding: Annotated[str | None, typer.Option(help="If not UTF-8 or UTF-16: gb18030, cp1252...")] = None,
    mapping: MapOption = None,
    format: Annotated[Format | None, typer.Option(help="In place of the one that is detected.")] = None,
    window: Annotated[int, typer.Option(min=1, max=1000, help="The most undecided events.")] = 250,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the events, and send nothing.")] = False,
    allow_erased: Annotated[
        bool, typer.Option("--allow-erased", help="Take rows with no time for users who were erased.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Import events, chat logs, traces, other products' memories or a `mnemolog export`.

    A second run adds nothing. Bad rows give exit status 1.
    """
    from mnemolog.cli.export import import_if_export

    if import_if_export(file, user, dry_run=dry_run, as_json=as_json):
        return

    import orjson
    from rich.console import Console
    from rich.progress import Progress

    from mnemolog.producers.importers.files import FileReader
    from mnemolog.producers.importers.importer import Importer
    from mnemolog.producers.importers.rows import BadRow, Found

    options: dict[str, Any] = {
        "user_id": user,
        "session_id": session,
        "timezone": timezone,
        "encoding": encoding,
        "map": mapping,
    }
    chosen = {"date_order": date_order, "decimal": decimal, "format": format}
    options |= {name: choice.value for name, choice in chosen.items() if choice}
    reader = FileReader(sys.stdin.buffer if str(file) == "-" else file, **options)
    console = Console(stderr=True)
    hidden = dry_run or not console.is_terminal
    with (
        connect(timeout=30.0) as client,
        Progress(console=console, transient=True, disable=hidden) as progress,
    ):
        bar = progress.add_task("Importing", total=file.stat().st_size if file.is_file() else None)

        def watch(found: Found | BadRow) -> None:
            if isinstance(found, BadRow):
                print(found, file=sys.stderr)
            elif dry_run:
                sys.stdout.buffer.write(found.event.encode() + b"\n")
            elif reader.text and not hidden:
                progress.update(bar, completed=reader.text.bytes_read)

        report = Importer(None if dry_run else client, window, watch, allow_erased=allow_erased).run(reader)
    if reader.unmet and mapping and Path(mapping).is_file():
        print(
            f"--map: no row has anything for {', '.join(reader.unmet)}. Check the spelling.", file=sys.stderr
        )
    if erased := report.outcomes.get("erased"):
        hint = "" if allow_erased else " If rows with no time are newer than that, add --allow-erased."
        print(f"{erased:,} event(s) were refused because of an erasure.{hint}", file=sys.stderr)
    # In a dry run standard output holds the events alone, so it can be imported in its turn.
    typer.echo(orjson.dumps(report).decode() if as_json else _summary(report, dry_run), err=dry_run)
    if report.bad:
        raise typer.Exit(1)


def consume(
    topic: Annotated[str, typer.Argument(help="A topic of your own, with JSON or CloudEvents.")],
    mapping: MapOption = None,
    user: Annotated[str | None, typer.Option(help="The user of records that name none.")] = None,
    timezone: Annotated[str | None, typer.Option(help="The IANA zone of times with no offset.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2026.")] = None,
    servers: Annotated[str | None, typer.Option(help="The Kafka cluster, if it is not mnemolog's.")] = None,
    group: Annotated[str | None, typer.Option(help="The consumer group. A new one starts over.")] = None,
    dead_letters: Annotated[str | None, typer.Option(help="The default is TOPIC.dead-letters.")] = None,
) -> None:
    """Write the records of a topic as events, from its start the first time, until it is stopped."""
    from mnemolog.infra.settings import load_settings
    from mnemolog.producers.kafka.feed import TopicFeed

    kafka = {"bootstrap.servers": servers} if servers else load_settings().kafka.client_config()
    options: dict[str, Any] = {"map": mapping, "user_id": user, "timezone": timezone}
    options["date_order"] = date_order and date_order.value
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with (
        connect(timeout=30.0) as client,
        TopicFeed(topic, kafka, client, group=group, dead_letters=dead_letters, **options) as feed,
    ):
        typer.echo(f"Reading {topic}; dead letters go to {feed.dead_letters}.", err=True)
        feed.run(stop)
    counts = ", ".join(f"{count:,} {status}" for status, count in sorted(feed.counts.items()))
    typer.echo(f"Stopped: {counts or 'no new records'}.")


def _summary(report: "ImportReport", dry_run: bool) -> str:
    counts = [f"{count:,} {status}" for status, count in sorted(report.outcomes.items())]
    parts = [f"{'Read' if dry_run else 'Sent'} {report.events:,} event(s)"]
    parts[0] += f": {', '.join(counts)}." if counts else "."
    if report.skipped:
        parts.append(f"Skipped {report.skipped:,} row(s): empty, deleted or bookkeeping.")
    if report.redacted:
        parts.append(f"Secrets were removed from {report.redacted:,} event(s).")
    if report.bad:
        parts.append(f"{report.bad:,} bad row(s): mend them and run it again.")
    return " ".join(parts)
