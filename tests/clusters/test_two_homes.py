"""Two local stacks on one machine, started together, with every download host out of reach."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from mnemolog import Client
from mnemolog.infra.stack.software import install
from mnemolog.language.models import prepare_embedder
from mnemolog.schemas.errors import NotAuthenticated
from tests.integration.harness import Stack


@pytest.fixture
def stacks(home):
    settings = Stack(home).settings
    install(settings)
    prepare_embedder(settings.embedder.model, settings.cache)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        offline = dict.fromkeys(names, address) | {"no_proxy": "", "NO_PROXY": ""}
        stacks = [Stack(home, offline), Stack(home.with_name("second"), offline)]
        yield stacks
        stacks[1].stop()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):  # Nothing has tried to leave the machine.
            proxy.accept()


def test_they_share_nothing_and_one_can_crash_beside_the_other(stacks):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Stack.start, stacks))
    first, second = stacks
    ours, theirs = (Client(each.url, each.api_key, timeout=60) for each in stacks)
    ours.remember("I live in Lyon", user_id="alice")
    assert theirs.memories(user_id="alice").memories == []
    with pytest.raises(NotAuthenticated):
        Client(second.url, first.api_key).memories(user_id="alice")

    orphans = second.kill_launcher()
    assert second.cli("down", env={"MNEMOLOG_KAFKA_PARTITIONS": "many"}).stdout == "Stopped.\n"
    assert not any(each.alive for each in orphans)
    assert second.cli("down").stdout == "Nothing was running.\n"
    first.settle()
    assert "Lyon" in ours.recall("Where do I live?", user_id="alice").context
