"""An erasure waits for the writes that are under way, and after it no text leaves."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from mnemolog.language.chat import ChatModel
from mnemolog.language.models import RemoteEmbedder
from mnemolog.sinks.postgres.in_flight import OUTBOUND, TextDeleted
from mnemolog.sinks.postgres.subjects import read_subjects
from tests.integration.compliance.erasure.scanning import vectors_of
from tests.scripted_model import Reply, ScriptedModel


def row_of(wiring, subject):
    with wiring.database.connection() as connection:
        return read_subjects(connection, [subject.id])[subject.id]


def test_each_receipt_and_the_certificate_wait_for_their_writer(wiring, admin, subject_of, eventually):
    admin.remember("Ann keeps bees", user_id="ann")
    admin.remember("Bob collects stamps", user_id="bob", session_id="s")
    in_flight, row, answer = wiring.stores.in_flight, row_of(wiring, subject_of("ann")), threading.Event()

    def embed(url):
        with in_flight.to_model([row]), closing(RemoteEmbedder(url, "any")) as embedder:
            embedder.embed(["Ann keeps bees"] * 200)

    with ScriptedModel() as server, ThreadPoolExecutor(1) as pool:
        server.on_embed = lambda _: answer.wait(60) and None
        embedding = pool.submit(embed, server.url)
        try:
            eventually(lambda: server.requests)
            with in_flight.writing("cache", [row.id]):
                with in_flight.writing("milvus", [row.id]):
                    id = admin.erase(user_id="ann", wait=False).id
                    assert admin.erase(scope="session", user_id="bob", session_id="s").status == "purged"
                    eventually(lambda: admin.erasure(id).status == "shredded")
                    eventually(lambda: sorted(admin.erasure(id).waiting_for) == ["cache", "milvus"])
                eventually(lambda: admin.erasure(id).waiting_for == ["cache"])
            eventually(lambda: admin.erasure(id).waiting_for == [OUTBOUND])
            assert admin.erasure(id).certificate is None
        finally:
            answer.set()
        with pytest.raises(TextDeleted):
            embedding.result()
    assert eventually(lambda: admin.erasure(id).certificate) and len(server.requests) == 1


def test_a_chat_model_is_not_asked_again_after_a_deletion(wiring, admin, subject_of):
    memory = admin.remember("Ann keeps bees", user_id="ann").memory_id
    with ScriptedModel() as server, closing(ChatModel(server.url, "any")) as chat:
        server.on_chat = lambda _: admin.delete(memory) or Reply(status=500)
        with (
            pytest.raises(TextDeleted),
            wiring.stores.in_flight.to_model([row_of(wiring, subject_of("ann"))]),
        ):
            chat.complete("Sum it up", "Ann keeps bees")
    assert len(server.requests) == 1


def test_a_paused_export_delays_no_erasure_and_ends_with_it(stack, admin):
    values = [
        {"user_id": "ann", "key": f"k{n}", "value": n, "metadata": {"m": "0, " * 2_400}} for n in range(800)
    ]
    assert {outcome.status for outcome in admin.send(values, wait=True)} == {"applied"}
    whole = len(admin.export(user_id="ann"))
    options = {"headers": {"Authorization": f"Bearer {admin.api_key}"}, "trust_env": False, "timeout": 60}
    with httpx.stream("GET", f"{stack.url}/v1/export?user_id=ann", **options) as abandoned:
        next(abandoned.iter_lines())
    with httpx.stream("GET", f"{stack.url}/v1/export?user_id=ann", **options) as paused:
        lines = paused.iter_lines()
        next(lines)
        assert admin.erase(user_id="ann").status == "purged"
        *buffered, last = lines
    # What the two sockets' buffers had taken before the erasure.
    assert json.loads(last)["type"] == "error" and sum(map(len, buffered)) < whole * 2 / 3


def test_the_vectors_of_plain_deletes_leave_the_files_in_one_rewrite(
    stack, wiring, scanner, admin, subject_of, eventually
):
    *deleted, kept = (admin.remember(user_id="ann", key=key, value=key).memory_id for key in ("a", "b", "c"))
    stack.settle()
    subject = subject_of("ann")
    vectors = vectors_of(wiring, subject)
    secrets = {"deleted": [vectors[id][0] for id in deleted], "kept": [vectors[kept][0]]}
    assert all(scanner.find(secrets, only=["milvus"]).values())
    for id in deleted:
        admin.delete(id)
    eventually(lambda: not list(admin.erasures(open=True)))

    with wiring.database.connection() as connection:
        sooner = "UPDATE milvus_rewrites SET due_at = due_at - interval '23 hours' WHERE subject = %s"
        assert connection.execute(sooner, (subject.id,)).rowcount == 1
        listed = "SELECT FROM milvus_rewrites WHERE subject = %s"
        eventually(lambda: not connection.execute(listed, (subject.id,)).rowcount)
    stack.settle()
    found = scanner.find(secrets, only=["milvus"])
    assert found["kept"] and not found["deleted"]
