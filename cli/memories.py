"""Writing and reading memories, through the service."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from mnemolog.cli.options import AsJson, User, connect
from mnemolog.cli.output import print_json, print_table, printable
from mnemolog.schemas.errors import InvalidRequest, NotFound

if TYPE_CHECKING:
    from mnemolog.schemas.memory import Memory

Session = Annotated[str | None, typer.Option(help="The conversation session.")]
Filters = Annotated[str | None, typer.Option(help='JSON, such as {"kind": "semantic"}.')]
AsOf = Annotated[str | None, typer.Option(help="What was true at this time (ISO 8601, with an offset).")]
KnownAt = Annotated[str | None, typer.Option(help="What the service knew at this time.")]


def remember(
    user: User,
    text: Annotated[str | None, typer.Argument(help="What was said.")] = None,
    key: Annotated[str | None, typer.Option(help="Names one fact.")] = None,
    value: Annotated[str | None, typer.Option(help="The fact's value: JSON, or else plain text.")] = None,
    expected_version: Annotated[int | None, typer.Option(help="Compare-and-swap; 0 means new.")] = None,
    session: Session = None,
    time: Annotated[str | None, typer.Option(help="When it happened (ISO 8601, with an offset).")] = None,
    as_json: AsJson = False,
) -> None:
    """Write one event and wait for its outcome. A conflict or a rejection gives exit status 1."""
    import orjson

    fields = _given(key=key, expected_version=expected_version, session_id=session, time=time)
    if value is not None:
        try:
            fields["value"] = orjson.loads(value)
        except orjson.JSONDecodeError:
            fields["value"] = value
    with connect() as client:
        outcome = client.remember(text, user_id=user, **fields)
    if as_json:
        print_json(outcome)
    else:
        why = outcome.reason or (outcome.rule and f"rule {outcome.rule}")
        typer.echo(printable(f"{outcome.status} ({why})" if why else outcome.status))
        for touched in outcome.memories:
            typer.echo(f"  {touched.action} {touched.id}, version {touched.version}")
        if outcome.redacted:
            typer.echo(f"  redacted: {', '.join(outcome.redacted)}")
    raise typer.Exit(1 if outcome.status in ("conflict", "rejected", "erased") else 0)


def recall(
    query: Annotated[str, typer.Argument(help="A question, or the user's last words.")],
    user: User,
    top_k: Annotated[int, typer.Option(help="The most to return.")] = 10,
    session: Session = None,
    filters: Filters = None,
    as_of: AsOf = None,
    known_at: KnownAt = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show each score's parts.")] = False,
    context: Annotated[bool, typer.Option("--context", help="Print the text for a prompt.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search a user's memories, the best first."""
    options = _given(session_id=session, filters=_filters(filters), as_of=as_of, known_at=known_at)
    with connect() as client:
        found = client.recall(query, user_id=user, top_k=top_k, explain=explain, **options)
    if found.degraded:
        typer.echo(f"Answered without: {', '.join(found.degraded)}.", err=True)
    if as_json:
        print_json(found)
    elif context:
        typer.echo(printable(found.context))
    else:
        rows = [(f"{m.score or 0:.2f}", m.time.date(), _worded(m), m.id) for m in found.memories]
        if explain:
            parts = [(m.explanation or {}).items() for m in found.memories]
            words = [", ".join(f"{name} {part:.2f}" for name, part in each if part) for each in parts]
            print_table(
                ("score", "date", "text", "parts"),
                [(*r[:3], w) for r, w in zip(rows, words, strict=True)],
                "Nothing found.",
            )
        else:
            print_table(("score", "date", "text", "id"), rows, "Nothing found.")


def memories(
    user: User, filters: Filters = None, as_of: AsOf = None, known_at: KnownAt = None, as_json: AsJson = False
) -> None:
    """List a user's active memories, oldest first."""
    with connect() as client:
        options = _given(filters=_filters(filters), as_of=as_of, known_at=known_at)
        found = list(client.iter_memories(user_id=user, **options))
    if as_json:
        print_json({"memories": found})
    else:
        rows = ((m.time.date(), m.kind, m.key, _worded(m), m.id) for m in found)
        print_table(("date", "kind", "key", "text", "id"), rows, "No memories.")


def history(
    id: Annotated[str | None, typer.Argument(help="A memory's id; or give --user and --key.")] = None,
    user: Annotated[str | None, typer.Option("--user", "-u", help="The user's id.")] = None,
    key: Annotated[str | None, typer.Option(help="The fact's key.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a memory's versions, oldest first, each with its cause and its agent."""
    from mnemolog.schemas.filters import ANY_STATUS

    if (id is None) != (user is not None and key is not None):
        raise InvalidRequest("Give a memory's id, or --user with --key.")
    with connect() as client:
        if id is None:
            if not (found := client.memories(user_id=user, key=key, filters=ANY_STATUS).memories):
                raise NotFound("This user has no memory under that key.")
            id = found[0].id
        versions = client.history(id)
    if as_json:
        print_json({"versions": versions})
    else:
        rows = ((v.version, v.status, v.time, v.agent_id, v.rule or v.action, v.text) for v in versions)
        print_table(("version", "status", "time", "agent", "cause", "text"), rows, "No versions.")


def _worded(memory: "Memory") -> str:
    return memory.text if memory.status == "active" else f"({memory.status}) {memory.text}"


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _filters(text: str | None) -> Any:
    import orjson

    try:
        return None if text is None else orjson.loads(text)
    except orjson.JSONDecodeError:
        raise InvalidRequest('--filters: is not JSON; write it as {"kind": "semantic"}') from None


def register(app: typer.Typer) -> None:
    for command in (remember, recall, memories, history):
        app.command()(command)
