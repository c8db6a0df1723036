"""The examples that wait for an erasure or for a consumer group, for which `make test` has no time."""
# ruff: noqa: F401, F811

import subprocess

from mnemolog import read_events
from tests.integration.conftest import eventually, stack, user
from tests.integration.harness import COMMAND
from tests.integration.producers.test_examples import ROOT, python, turns_of


def test_listing_and_following(python):
    assert python(ROOT / "examples/follow_changes.py").splitlines()[1:] == [
        "Sessions: ['tuesday', 'monday']",
        "Newest of 2: harbour",
        "Copied: boat = dinghy",
        "Copied: harbour = Ostend",
        "Erased; the copy now has 0 users",
    ]


def test_the_tickets_from_a_file_and_from_a_topic(python, stack, user, eventually):
    folder, key = ROOT / "examples/tickets", stack.key(user, "desk")
    said = ["Please send invoices to kai@example.com", "The kiln's door does not close"]
    events = list(read_events(folder / "tickets.jsonl", map=folder / "tickets.toml"))
    assert [(event.text, event.metadata["queue"]) for event in events] == [
        (said[0], "billing"),
        (said[1], "repairs"),
    ]
    python(folder / "publish.py", user)
    command = [*COMMAND, "consume", user, "--map", folder / "tickets.toml"]
    with subprocess.Popen(command, env=stack.env | {"MNEMOLOG_API_KEY": key}) as consumer:
        try:
            eventually(lambda: set(said) <= set(turns_of(stack, key, "kai")), 60)
        finally:
            consumer.terminate()
    assert consumer.returncode == 0
