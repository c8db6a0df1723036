"""A short tour on the running stack. Everything that it prints is the service's own answer."""

import os
import sys
from typing import TYPE_CHECKING

import typer

from mnemolog.cli.output import print_table

if TYPE_CHECKING:
    from mnemolog.producers.http.client import Client
    from mnemolog.schemas.outcome import Outcome

_SAID = ("Hi there!", "I live in Shanghai", "I'm allergic to peanuts", "我每周三打羽毛球")
_ORDER = "order/5821/status"


def demo() -> None:
    """Two agents share a user's memory: a fact changes, a stale write loses, and the user is erased."""
    from mnemolog.infra.keys import create_key
    from mnemolog.infra.settings import load_settings
    from mnemolog.infra.stack.home import Home
    from mnemolog.infra.stack.report import client_file
    from mnemolog.producers.http.client import Client
    from mnemolog.schemas.access import DEFAULT_TENANT

    with Client() as admin:
        admin.status()
    settings, user = load_settings(), f"demo-{os.urandom(3).hex()}"
    url = client_file(Home(settings.home)).url
    roles = {"sales": "writer", "support": "writer", "compliance": "compliance"}
    keys = {agent: create_key(settings, DEFAULT_TENANT, agent, role) for agent, role in roles.items()}
    with Client(url, keys["sales"]) as sales:
        with Client(url, keys["support"]) as support:
            _share(url, keys["sales"], support, user)
            _change(sales, support, user)
            _race(sales, support, user)
        with Client(url, keys["compliance"]) as compliance:
            _erase(compliance, sales, user)
    program = os.path.relpath(sys.argv[0]) if sys.argv[0].endswith("mnemolog") else "mnemolog"
    program = "mnemolog" if program.startswith("..") else program
    _step("Go on from here")
    typer.echo(
        f'  {program} remember "I live in Lisbon" --user me\n'
        f'  {program} recall "Where do I live?" --user me\n'
        f"  {program} env       the address and an admin key\n"
        f"  {program} down      stop the stack; its data stays\n"
        f"  The API:     {url}/docs\n"
        f"  The console: {url}/console"
    )


def _share(url: str, sales_key: str, support: "Client", user: str) -> None:
    from mnemolog.producers.kafka.producer import Producer

    _step(f"1. The sales agent puts what {user} says onto Kafka")
    with Producer(url, sales_key) as producer:
        sent = [producer.emit(text, user_id=user, session_id="sales-call") for text in _SAID]
        for text, delivery in zip(_SAID, sent, strict=True):
            _outcome(text, delivery.outcome())
    _step("2. The support agent recalls it, in either language")
    for question in ("Any allergies?", "她什么时候打羽毛球？", "Where does she live?"):
        _ask(support, user, question)


def _change(sales: "Client", support: "Client", user: str) -> None:
    _step("3. A fact changes")
    said = "Actually I moved to Berlin"
    _outcome(said, support.remember(said, user_id=user, session_id="support-chat"))
    _ask(sales, user, "Where does she live?")


def _race(sales: "Client", support: "Client", user: str) -> None:
    _step("4. Both agents read version 1 of an order, and both write: the stale write loses")
    first = sales.remember(user_id=user, key=_ORDER, value="paid", expected_version=0)
    _outcome("sales: paid", first)
    for name, agent, value in (("support", support, "shipped"), ("sales", sales, "cancelled")):
        outcome = agent.remember(user_id=user, key=_ORDER, value=value, expected_version=first.version or 0)
        _outcome(f"{name}: {value}", outcome)
    _step("5. Nothing is overwritten")
    rows = ((f"  {v.version}", v.value, v.status, v.agent_id) for v in sales.history(first.memory_id or ""))
    print_table(("  version", "value", "status", "agent"), rows, "")


def _erase(compliance: "Client", sales: "Client", user: str) -> None:
    _step("6. The user asks to be forgotten")
    erasure = compliance.erase(user_id=user)
    typer.echo(f"  erasure {erasure.id}: {erasure.status}")
    for receipt in erasure.receipts:
        typer.echo(f"    receipt from {receipt.sink}: {receipt.count} deleted")
    _ask(sales, user, "Where does she live?")


def _step(title: str) -> None:
    typer.secho(f"\n{title}", bold=True)


def _outcome(said: str, outcome: "Outcome") -> None:
    why = outcome.reason if outcome.status == "conflict" else outcome.rule
    typer.echo(f"  {said}  ->  {outcome.status}" + (f" ({why})" if why else ""))


def _ask(agent: "Client", user: str, question: str) -> None:
    found = agent.recall(question, user_id=user, top_k=1).memories
    typer.echo(f"  {question}  ->  {found[0].text if found else '(nothing)'}")


def register(app: typer.Typer) -> None:
    app.command()(demo)
