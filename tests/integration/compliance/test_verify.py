"""`verify` names the place of each kind of damage, and takes no deletion for one."""

import json

import psycopg
import pytest

from mnemolog import NotFound, NotPermitted, SetupRequired
from mnemolog.sinks.postgres.rows import LogRow
from tests.integration.auditing import Tenant

LOG = "subject = %(s)s AND position"
CUT = [
    *(f"DELETE FROM {table} WHERE {LOG} > 4" for table in ("log", "payloads", "changes")),
    "UPDATE subjects SET log_position = 4,"
    f" chain_head = (SELECT hash FROM log WHERE {LOG} = 4) WHERE id = %(s)s",
]
DAMAGE = {
    "an author": ([f"UPDATE log SET agent = 'another' WHERE {LOG} = 3"], {("changed", 3)}),
    "a time": ([f"UPDATE log SET recorded_at = now() WHERE {LOG} = 2"], {("changed", 2)}),
    "a hash": ([f"UPDATE log SET hash = sha256(hash) WHERE {LOG} = 3"], {("changed", 3)}),
    "a payload": ([f"UPDATE payloads SET sealed = sealed || 'x' WHERE {LOG} = 2"], {("changed", 2)}),
    "a change": ([f"UPDATE changes SET sealed = sealed || 'x' WHERE {LOG} = 5"], {("changed", 5)}),
    "an action": ([f"UPDATE changes SET action = 'amended' WHERE {LOG} = 5"], {("changed", 5)}),
    "a dropped row": ([f"DELETE FROM log WHERE {LOG} = 3"], {("dropped", 3)}),
    "a dropped payload": ([f"DELETE FROM payloads WHERE {LOG} = 4"], {("dropped", 4)}),
    "a dropped change": ([f"DELETE FROM changes WHERE {LOG} = 4"], {("dropped", 4)}),
    "an emptied change": ([f"UPDATE changes SET sealed = NULL WHERE {LOG} = 4"], {("dropped", 4)}),
    "a made-up redaction": (
        [
            f"DELETE FROM payloads WHERE {LOG} = 1",
            f"UPDATE log SET redacted_payloads = '{{1}}' WHERE {LOG} = 3",
        ],
        {("changed", 3)},
    ),
    "two rows swapped": (
        [f"UPDATE log SET position = {to} WHERE {LOG} = {at}" for at, to in ((2, 99), (5, 2), (99, 5))],
        {("reordered", 2), ("reordered", 5)},
    ),
    "an end cut off": ([f"DELETE FROM log WHERE {LOG} > 4"], {("cut_short", 5)}),
    "an end cut off, with the head put back": (CUT, {("cut_short", 5)}),
    "a chain removed": (
        ["DELETE FROM log WHERE subject = %(s)s", "DELETE FROM subjects WHERE id = %(s)s"],
        {("removed", 1)},
    ),
}


@pytest.fixture(scope="module")
def tenant(stack):
    tenant = Tenant(stack)
    for user in ("ann", "bob"):
        events = [{"user_id": user, "key": f"shelf/{n}", "value": n} for n in range(6)]
        tenant.admin.send(events, wait=True)
    for name in "abc":
        tenant.admin.create_savepoint(name)
    stack.settle()
    tenant.first = tenant.admin.checkpoint()
    tenant.ann = tenant.subject("ann").id
    yield tenant
    tenant.close()


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_named_by_kind_and_place(tenant, name):
    statements, expected = DAMAGE[name]
    with tenant.tampered(tenant.ann, *statements):
        found = tenant.admin.verify()
    assert {(each.kind, each.position) for each in found.damage} == expected
    assert {(each.chain, each.user_id) for each in found.damage} == {(tenant.ann, "ann")}
    assert tenant.admin.verify().ok


def test_a_chain_rewritten_with_fresh_hashes_is_caught_by_the_checkpoint(tenant):
    with tenant.wiring.database.connection() as connection:
        rows = connection.execute("SELECT * FROM log WHERE subject = %s ORDER BY position", (tenant.ann,))
        previous, statements = b"", []
        for row in map(LogRow._make, rows):
            previous = row._replace(agent="another").link(previous)
            statements.append(
                f"UPDATE log SET agent = 'another', hash = '\\x{previous.hex()}' WHERE {LOG} = {row.position}"
            )
    statements.append(f"UPDATE subjects SET chain_head = '\\x{previous.hex()}' WHERE id = %(s)s")
    with tenant.tampered(tenant.ann, *statements):
        assert [(each.kind, each.position) for each in tenant.admin.verify().damage] == [("rewritten", 6)]


@pytest.mark.parametrize(
    "statements",
    [
        ["DELETE FROM signed_heads WHERE chain = %(s)s"],
        ["DELETE FROM signed_heads WHERE tenant = %(t)s", "DELETE FROM checkpoints WHERE tenant = %(t)s"],
    ],
)
def test_hiding_a_cut_by_touching_the_checkpoint_fails(tenant, statements):
    with tenant.tampered(tenant.ann, *CUT, *statements):
        assert [each.chain for each in tenant.admin.verify().damage] == ["checkpoint"]
        # The copy that was kept elsewhere still says where.
        found = tenant.admin.verify(checkpoints=[tenant.first])
        assert ("cut_short", "ann", 5) in {(each.kind, each.user_id, each.position) for each in found.damage}
        with pytest.raises(SetupRequired, match="accept-damage"):
            tenant.admin.checkpoint()


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("UPDATE acts SET agent = 'another' WHERE tenant = %(t)s AND position = 2", ("changed", 2)),
        ("DELETE FROM acts WHERE tenant = %(t)s AND position = 2", ("dropped", 2)),
        ("DELETE FROM acts WHERE tenant = %(t)s AND position > 1", ("cut_short", 2)),
    ],
)
def test_operators_acts_are_chained_too(tenant, statement, expected):
    with tenant.tampered(tenant.ann, statement):
        assert [(d.chain, d.kind, d.position) for d in tenant.admin.verify().damage] == [("acts", *expected)]


def test_the_commands_keep_a_checkpoint_elsewhere_and_exit_1_on_damage(tenant, tmp_path):
    file = tmp_path / "kept.json"
    tenant.cli("checkpoint", "--output", file)
    assert "ann" not in json.dumps(json.loads(file.read_text())["heads"])
    assert json.loads(tenant.cli("verify", "--checkpoint", file, "--json").stdout)["ok"]
    with tenant.tampered(tenant.ann, f"DELETE FROM log WHERE {LOG} = 3"):
        done = tenant.cli("verify", "--user", "ann", check=False)
    assert done.returncode == 1
    assert f"{tenant.ann}  3" in done.stdout and "dropped" in done.stdout


def test_a_forged_checkpoint_or_another_key_is_refused(tenant):
    shorter = tenant.first.model_copy(update={"heads": tenant.first.heads[1:]})
    later = tenant.first.model_copy(update={"number": 99})
    for forged in (shorter, later):
        assert [each.chain for each in tenant.admin.verify(checkpoints=[forged]).damage] == ["checkpoint"]
    assert not tenant.admin.verify(checkpoints=[tenant.first], public_key="A" * 43 + "=").ok
    assert tenant.admin.verify(checkpoints=[tenant.first], public_key=tenant.first.public_key).ok


def test_postgres_refuses_to_rewrite_the_log_and_the_acts(tenant):
    with tenant.wiring.database.connection() as connection:
        for statement in ("DELETE FROM log WHERE agent = 'root'", "UPDATE acts SET agent = ''"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)


def test_only_auditors_verify_and_only_their_own_tenant(tenant):
    officer = tenant.client("officer", "compliance")
    assert officer.verify().subjects == 2
    for refused in (
        tenant.client("scribe").verify,
        officer.replay,
        lambda: officer.checkpoint(accept_damage=True),
        lambda: tenant.admin.verify(tenant="default"),
    ):
        with pytest.raises(NotPermitted):
            refused()
    with pytest.raises(NotFound):
        officer.verify(user_id="nobody")


def test_an_older_checkpoint_cannot_be_put_back_and_damage_can_be_accepted(tenant):
    [(old,)] = tenant.sql("SELECT checkpoint FROM checkpoints WHERE tenant = %s", tenant.name)
    tenant.admin.remember(user_id="bob", key="shelf/0", value="later")
    newer = tenant.admin.checkpoint()
    tenant.sql("UPDATE checkpoints SET checkpoint = %s WHERE tenant = %s", old, tenant.name)
    [damage] = tenant.admin.verify().damage
    assert f"number {newer.number} was signed" in damage.detail
    assert tenant.admin.checkpoint(accept_damage=True).number > newer.number
    assert tenant.admin.verify().ok
    assert "checkpoint.accept_damage" in {entry.op for entry in tenant.admin.audit(kind="act")}


def test_it_passes_after_a_deletion_and_an_erasure(tenant):
    before = tenant.admin.checkpoint()
    tenant.admin.delete(tenant.admin.remember("I live in Lisbon", user_id="bob", session_id="s").memory_id)
    assert tenant.admin.erase(user_id="ann").status == "purged"
    found = tenant.admin.verify(checkpoints=[before])
    assert (found.damage, found.erased, found.subjects) == ([], 1, 2)
    with tenant.tampered(tenant.ann, f"DELETE FROM log WHERE {LOG} = 3"):
        assert [(d.kind, d.position, d.user_id) for d in tenant.admin.verify().damage] == [
            ("dropped", 3, None)
        ]
