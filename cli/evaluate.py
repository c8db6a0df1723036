"""`mnemolog evaluate`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from mnemolog.cli.options import AsJson, connect
from mnemolog.cli.output import print_json, print_table
from mnemolog.schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from mnemolog.schemas.recall import LabelledQuestion

Number = TypeVar("Number", int, float)

_MAX_FILE_BYTES = 16 << 20


def evaluate(
    file: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="JSON Lines of user_id, query, expected, intent."),
    ],
    user: Annotated[str | None, typer.Option(help="The user of lines that name none.")] = None,
    top_k: Annotated[str | None, typer.Option(help="The sizes to try, such as 1,3,5,10.")] = None,
    thresholds: Annotated[str | None, typer.Option(help="The thresholds to try, such as 0,0.3,0.6.")] = None,
    grid: Annotated[bool, typer.Option("--grid", help="Print every threshold, not only the chosen.")] = False,
    apply: Annotated[
        bool, typer.Option("--apply/--dry-run", help="Write the chosen thresholds into the policy.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score recall on labelled questions, and find each intent's best threshold."""
    sizes, cuts = _numbers("--top-k", top_k, int), _numbers("--thresholds", thresholds, float)
    with connect() as client:
        report = client.evaluate(_questions(file, user), top_k=sizes, thresholds=cuts, apply=apply)
    if as_json:
        print_json(report)
        return
    rows = [
        (
            *(each.intent or "(default)", each.questions, cell.top_k, cell.threshold),
            *(f"{measure:.3f}" for measure in (cell.recall, cell.precision, cell.f1)),
            "*" if cell == each.chosen else "",
        )
        for each in report.intents
        for cell in each.grid
        if grid or cell.threshold == each.chosen.threshold
    ]
    print_table(
        ("intent", "questions", "top_k", "threshold", "recall", "precision", "f1", "chosen"), rows, ""
    )
    unwritten = "Nothing was written. --apply puts the chosen thresholds into the policy."
    typer.echo("The chosen thresholds are now in the policy." if report.applied else unwritten)


def _numbers(option: str, given: str | None, read: Callable[[str], Number]) -> list[Number] | None:
    try:
        return None if given is None else [read(item) for item in given.split(",")]
    except ValueError:
        raise InvalidRequest(f"{option} takes numbers with commas between them.") from None


def _questions(file: Path, user: str | None) -> Iterator["LabelledQuestion"]:
    import orjson

    from mnemolog.schemas.fields import parse
    from mnemolog.schemas.recall import LabelledQuestion

    with file.open("rb") as opened:
        content = opened.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise InvalidRequest(f"{file}: is larger than {_MAX_FILE_BYTES >> 20} MiB. Split it.")
    for number, line in enumerate(content.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if not line.strip():
            continue
        try:
            fields = orjson.loads(line)
        except orjson.JSONDecodeError:
            fields = None
        if not isinstance(fields, dict):
            raise InvalidRequest(f"{file}, line {number}: is not one JSON object in UTF-8")
        try:
            yield parse(LabelledQuestion, ({"user_id": user} if user else {}) | fields)
        except InvalidRequest as error:
            raise InvalidRequest(f"{file}, line {number}: {error}") from None


def register(app: typer.Typer) -> None:
    app.command()(evaluate)
