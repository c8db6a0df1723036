"""A change of embedder, on a stack of its own: it touches every memory that there is."""

import json
import shutil
import threading
from contextlib import closing

import pytest

from mnemolog import Client
from mnemolog.infra.wiring import Wiring
from tests.integration.harness import Stack, eventually
from tests.scripted_model import Reply, ScriptedModel


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(width=32) as model:
        yield model


@pytest.fixture(scope="module")
def stack(tmp_path_factory, model):
    stack = Stack(
        tmp_path_factory.mktemp("reembed"), {"MNEMOLOG_CHAT_URL": model.url, "MNEMOLOG_CHAT_MODEL": "any"}
    )
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()
        shutil.rmtree(stack.home, ignore_errors=True)


def test_the_stacks_own_worker_distils_a_session(stack, model):
    model.on_chat = lambda _: json.dumps({"facts": [], "summary": "The user keeps bees."})
    with Client(stack.url, stack.api_key, timeout=30) as client:
        client.remember("The apiary gained a third hive of bees", user_id="cy", session_id="s")
        client.end_session(user_id="cy", session_id="s")
        eventually(lambda: client.memories(user_id="cy", filters={"intent": "~summary"}).memories)


def test_a_changed_embedder_names_the_command_and_drops_no_write(stack, model):
    with Client(stack.url, stack.api_key, timeout=30) as client:
        client.send({"user_id": f"u{n % 40}", "text": f"Crate c{n} reached the depot"} for n in range(200))
        puppy = client.remember("The puppy chewed the sofa", user_id="u0").memory_id
        stack.settle()
    stack.stop()
    stack.env |= {"MNEMOLOG_EMBEDDER_MODEL": "narrow", "MNEMOLOG_EMBEDDER_URL": model.url}
    stack.start()

    with Client(stack.url, stack.api_key, timeout=30) as client, closing(Wiring(stack.settings)) as wiring:
        assert "mnemolog reembed narrow" in stack.cli("status", check=False).stdout
        assert client.remember("The kettle broke", user_id="u0").status == "applied"
        stack.settle()
        assert client.recall("dog", user_id="u0").memories[0].id == puppy
        [old] = wiring.spaces.all(fresh=True)

        # A new model that fails holds up neither the old one nor a second try.
        model.on_embed = lambda request: None if request.json["input"] == ["ready"] else Reply(status=400)
        stuck = stack.cli("reembed", "narrow", "--patience", 2, check=False)
        assert stuck.returncode != 0 and "old model is still in use" in stuck.stderr
        before = len(
            wiring.vector_index.versions(old.id, (u0 := wiring.keyring.subjects.find("default", "u0")).id)
        )
        client.remember("The lawn needs mowing", user_id="u0")
        eventually(lambda: len(wiring.vector_index.versions(old.id, u0.id)) == before + 1)
        assert json.loads(stack.cli("reembed", "--cancel", "--json").stdout) == {"cancelled": ["narrow"]}
        stack.settle()
        model.on_embed = lambda _: None

        seen, done = [], threading.Event()

        def carry_on():
            while not done.wait(0.05):
                written = client.remember(f"Parcel p{len(seen)} was signed for", user_id="live")
                recalled = client.recall("puppy sofa", user_id="u0")
                seen.append((written.status, recalled.memories[0].id, tuple(recalled.degraded)))

        traffic = threading.Thread(target=carry_on)
        traffic.start()
        try:
            report = json.loads(stack.cli("reembed", "narrow", "--json").stdout)
            assert traffic.is_alive()
        finally:
            done.set()
            traffic.join()
        assert report == {"model": "narrow", "url": model.url, "width": 32}
        assert len(seen) > 10 and set(seen) == {("applied", puppy, ())}

        stack.settle()
        [new] = wiring.spaces.all(fresh=True)
        assert (new.model, new.active, wiring.vector_index.spaces()) == ("narrow", True, [new.id])
        with wiring.database.connection() as connection:
            stored = dict(connection.execute("SELECT space, count(*) FROM vectors GROUP BY space").fetchall())
            [(wanted,)] = connection.execute("SELECT count(*) FROM memories WHERE text_hash IS NOT NULL")
        assert stored == {new.id: wanted}
        live = wiring.keyring.subjects.find("default", "live")
        assert len(wiring.vector_index.versions(new.id, live.id)) >= len(seen)
        assert "mnemolog reembed" not in stack.cli("status", check=False).stdout
