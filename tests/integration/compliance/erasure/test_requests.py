"""People in others' memories, dry runs, and requests that do less than was meant."""

import json

import httpx
import pytest

from mnemolog import InvalidRequest, NotPermitted
from mnemolog.compliance.erasure.reapply import reapply_ledger
from mnemolog.schemas.certificate import verify_certificate
from tests.integration.compliance.erasure.scanning import assert_gone, vectors_of


def test_a_person_goes_with_their_mentions_under_one_certificate(
    stack, wiring, scanner, admin, connect, tenant, subject_of, cli
):
    agent, officer = connect("agent"), connect("officer", "compliance")
    stranger = connect("stranger", "admin", f"other-{tenant}")
    agent.remember("I keep bees", user_id="zebedee")
    turn = agent.remember("Last week Zebedee was in hospital", user_id="ann").memory_id
    agent.remember("Zebedeeville has a nice market", user_id="ann")
    agent.remember("昨天和Zebedee吵架了", user_id="li", visibility="agent")
    agent.remember("A parcel came", user_id="li", metadata={"from": "zebedee@example.com"})
    contact = agent.remember(user_id="cat", key="contact", value="Zebedee").memory_id
    agent.remember(user_id="cat", key="contact", value="Yolanda")
    admin.remember("Refunds go through Zebedee", visibility="tenant")
    foreign = stranger.remember("Zebedee of another tenant", user_id="ann").memory_id
    stack.settle()
    subject, vector = subject_of("zebedee").id, {"turn": [vectors_of(wiring, subject_of("ann"))[turn][0]]}

    found = {memory.id: memory for memory in officer.mentions(["zebedee"])}
    assert {memory.user_id for memory in found.values()} == {"ann", "li", "cat", None}
    assert (found[contact].value, found[contact].status) == ("Zebedee", "superseded")
    paged, page = [], {}
    while not page or page["next_cursor"]:
        body = {"terms": ["ZEBEDEE"], "limit": 2, "cursor": page.get("next_cursor")}
        headers = {"Authorization": f"Bearer {officer.api_key}"}
        page = httpx.post(f"{stack.url}/v1/mentions", json=body, headers=headers, trust_env=False).json()
        paged += [memory["id"] for memory in page["memories"]]
    assert (
        paged
        == list(found)
        == [each["id"] for each in json.loads(cli("mentions", "Zebedee", "--json").stdout)]
    )
    with pytest.raises(NotPermitted):
        list(agent.mentions(["zebedee"]))
    with pytest.raises(InvalidRequest, match=r"memory_ids\.1"):
        officer.erase(user_id="zebedee", memory_ids=[turn, foreign])

    asked = {"user_id": "zebedee", "memory_ids": list(found), "reference": "r-1"}
    own = len(list(agent.iter_memories(user_id="zebedee")))
    dry = officer.erase(**asked, dry_run=True)
    assert (dry.status, dry.counts.users) == ("dry_run", 4) and dry.counts.memories >= own + len(found)
    assert "It would erase" in cli("erase", "--mention", turn, "--dry-run").stdout
    assert list(officer.erasures()) == [] and len(list(officer.mentions(["zebedee"]))) == len(found)

    erasure = officer.erase(**asked)

    certificate = verify_certificate(erasure.model_dump_json(), officer.signing_key())
    [search] = certificate.searched.searches
    assert certificate.searched.memory_ids == sorted(found) and certificate.subjects == 5
    assert (search.search_id, search.complete) == (page["search_id"], True)
    assert search.found == search.erased == len(found)
    assert list(officer.mentions(["zebedee"])) == [] and scanner.find(vector, only=["milvus"]) == {
        "turn": set()
    }
    assert_gone(wiring, subject)
    assert [m.text for m in agent.iter_memories(user_id="ann")] == ["Zebedeeville has a nice market"]
    assert stranger.get(foreign).text and officer.erase(**asked).repeated
    trail = "".join(entry.model_dump_json() for entry in officer.audit(kind="act"))
    assert "mentions.search" in trail and "zebedee" not in (trail + erasure.model_dump_json()).lower()
    with pytest.raises(InvalidRequest, match="reference"):
        officer.erase(**asked | {"memory_ids": [turn]})
    reapply_ledger(wiring.stores)
    assert admin.verify().ok and admin.replay().differing == 0

    named = agent.remember("Then Yolanda moved abroad", user_id="ann").memory_id
    alone = officer.erase(memory_ids=[named])
    assert (alone.status, alone.shredded_at, alone.certificate.searched.searches) == ("purged", None, [])
    assert "Yolanda" not in admin.export(user_id="ann").decode()


def test_an_erasure_that_did_nothing_does_not_look_done(admin):
    admin.remember("Bob collects stamps", user_id="bob", session_id="s")
    admin.remember("This id really ends in a space", user_id="odd ")
    for slip in ({"user_id": "bob "}, {"user_id": "\ufeffbob"}, {"scope": "session", "session_id": " s"}):
        with pytest.raises(InvalidRequest, match="begins or ends with a space"):
            admin.erase(**{"user_id": "bob"} | slip, reference="t")
    assert admin.erase(user_id="odd ", wait=False).status == "hidden"
    assert admin.erase(scope="session", user_id="bob", session_id="s", dry_run=True).counts.memories >= 1

    empty = admin.erase(user_id="Bob", reference="t")
    assert (empty.status, empty.repeated) == ("no_data", False) and "differs only in case" in empty.warning
    certificate = verify_certificate(empty.certificate, admin.signing_key())
    assert (certificate.subjects, certificate.receipts) == (0, [])
    assert (
        admin.erasure(empty.id).certificate == certificate
        and admin.erase(user_id="Bob", reference="t").repeated
    )
    assert (
        "Nothing matched"
        in admin.erase(scope="session", user_id="bob", session_id="S", reference="t").warning
    )

    real = admin.erase(user_id="bob", reference="t")
    assert (real.status, real.repeated, real.warning) == ("purged", False, None)
    assert admin.erasure(reference="t").id == real.id != empty.id

    admin.remember("Bob is back", user_id="bob")
    again = admin.erase(user_id="bob", reference="t")
    assert (again.id, again.repeated) == (real.id, True) and "give a new reference" in again.warning
