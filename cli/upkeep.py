"""Expiry, distillation, and changing the embedder."""

from contextlib import closing
from typing import Annotated

import typer

from mnemolog.cli.options import AsJson, User, connect
from mnemolog.cli.output import print_json, print_table, printable
from mnemolog.schemas.errors import InvalidRequest

distillations = typer.Typer(invoke_without_command=True)


def upkeep(days: Annotated[int, typer.Option(help="How far back.")] = 30, as_json: AsJson = False) -> None:
    """Show what has been expired, merged or cut short, by day."""
    with connect() as client:
        report = client.upkeep(days=days)
    if as_json:
        print_json(report)
        return
    rows = ((each.day, each.step, each.count) for each in report.steps)
    print_table(("day", "step", "memories"), rows, "Upkeep has changed nothing.")
    if report.failing:
        typer.echo(f"Upkeep fails for {report.failing} users. The worker's log has the cause.")
    if failed := report.distillations.get("failed"):
        typer.echo(f"The model failed on {failed} sessions. See `mnemolog distillations`.")


def overviews(
    user: User,
    by: Annotated[str | None, typer.Option(help="person, period or topic.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a user's overviews."""
    with connect() as client:
        found = client.overviews(user_id=user, by=by)
    if as_json:
        print_json({"overviews": found})
    else:
        typer.echo("\n\n".join(printable(each.text) for each in found) or "No overviews.")


@distillations.callback()
def default(context: typer.Context, as_json: AsJson = False) -> None:
    """List the conversation sessions on which the chat model failed, or retry them."""
    if context.invoked_subcommand is None:
        list_distillations(as_json=as_json)


@distillations.command("list")
def list_distillations(
    status: Annotated[str | None, typer.Option(help="waiting, retrying, failed or done.")] = None,
    user: Annotated[str | None, typer.Option(help="All of this user's sessions.")] = None,
    as_json: AsJson = False,
) -> None:
    """The latest first."""
    with connect() as client:
        found = client.distillations(status=status, user_id=user, limit=1_000)
    if as_json:
        print_json({"distillations": found})
    else:
        rows = ((d.id, d.user_id, d.session_id, d.status, d.attempts, d.cause, d.due_at) for d in found)
        print_table(("id", "user", "session", "status", "attempts", "cause", "due"), rows, "None.")


@distillations.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", show_default=False)] = None,
    everything: Annotated[bool, typer.Option("--all", help="All that have failed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give sessions to the model again."""
    if bool(ids) == everything:
        raise InvalidRequest("Name the distillations to retry, or give --all.")
    with connect() as client:
        retried = {id: client.retry_distillation(id) for id in ids or ()}
        while everything and (
            more := [d.id for d in client.distillations(limit=1_000) if d.id not in retried]
        ):
            retried |= {id: client.retry_distillation(id) for id in more}
    if as_json:
        print_json({"distillations": list(retried.values())})
    else:
        typer.echo(f"Sent {len(retried)} again. Any that fail again are listed anew.")


def reembed(
    model: Annotated[str | None, typer.Argument(help="A hub name, a folder, or a name at --url.")] = None,
    url: Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint that serves it.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Give up one that has not finished.")] = False,
    patience: Annotated[float, typer.Option(min=1, help="Seconds to wait with no progress.")] = 300,
    as_json: AsJson = False,
) -> None:
    """Change the embedding model. Recall goes on with the old one until the new one has every memory."""
    from rich.console import Console
    from rich.progress import Progress

    from mnemolog.infra.reembed import cancel_reembed, reembed_all
    from mnemolog.infra.settings import load_settings
    from mnemolog.infra.wiring import Wiring

    if cancel == (model is not None):
        raise InvalidRequest("Name the model to change to, or give --cancel.")
    if url is not None and not url.startswith(("http://", "https://")):
        raise InvalidRequest("--url must start with http:// or https://")
    settings = load_settings()
    if url is None and model == settings.embedder.model:
        url = settings.embedder.url
    with closing(Wiring(settings)) as wiring:
        if model is None:
            dropped = cancel_reembed(wiring)
            report, said = {"cancelled": dropped}, f"Gave up {', '.join(dropped) or 'nothing'}."
            print_json(report) if as_json else typer.echo(said)
            return
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Embedding users' memories", total=None)
            space = reembed_all(
                wiring,
                model,
                url and url.rstrip("/"),
                patience,
                lambda done, total: bar.update(task, completed=done, total=total),
            )
    if as_json:
        print_json({"model": space.model, "url": space.url, "width": space.width})
        return
    typer.echo(f"Recall now uses {space.model}, of width {space.width}.")
    if (settings.embedder.model, settings.embedder.url) != (space.model, space.url):
        typer.echo(
            f"Set embedder.model{' and embedder.url' if space.url else ''} to match before the next start."
        )


def register(app: typer.Typer) -> None:
    for command in (upkeep, overviews, reembed):
        app.command()(command)
    app.add_typer(distillations, name="distillations")
