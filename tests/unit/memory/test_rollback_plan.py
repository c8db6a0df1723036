"""What a rollback plans, given a memory's history."""

from datetime import UTC, datetime, timedelta

from mnemolog.memory.commands.rollback import RollBack
from mnemolog.memory.rollback_plan import at_version, plan, plan_return, recorded_since
from mnemolog.memory.state import State
from mnemolog.schemas.access import SYSTEM
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import VERSION_ACTIONS, Authored, Change, Record
from mnemolog.sinks.keyring.credentials import system_credential
from mnemolog.sinks.postgres.memories import record_at

START = datetime(2026, 3, 1, tzinfo=UTC)
LATER = START + timedelta(days=1)


def history(*steps, id="a" * 32, **fields):
    """Each step is an agent, an action, the text that it sets if any, and the entry's op if not an event."""
    changes, version, text, valued = [], 0, "", START
    for seq, (agent, action, said, *op) in enumerate(steps, 1):
        when = START + timedelta(minutes=seq)
        version += action in VERSION_ACTIONS
        text, valued = (said, when) if said else (text, valued)
        status = action if action in ("superseded", "expired", "deleted") else "active"
        times = {"time": valued, "created_at": START, "updated_at": when}
        record = Record(
            id=id,
            number=1,
            version=version,
            status=status,
            text=text,
            agent_id=agent,
            event_id=text,
            **times,
            **fields,
        )
        changes.append(
            Authored(record, seq, action, seq, when, agent, op[0] if op else "event", action == "deleted")
        )
    return changes


def outcome(changes, agent="bad"):
    found = plan({"a": changes}, recorded_since(START, agent))
    return [each.target.text if each.target else "withdrawn" if each.undo else "kept" for each in found]


def decided(changes, undo):
    past = [Change(each.action, each.record, each.seq) for each in changes]
    context = EventContext(system_credential("t"), Policy(), LATER, LATER, b"")
    return past, RollBack(undos=(undo,)).decide(State([past[-1].record], 1, past), context)


def test_a_value_goes_back_to_the_last_that_another_agent_set():
    steps = [
        ("good", "created", "1"),
        ("bad", "updated", "2"),
        ("good", "updated", "3"),
        ("bad", "updated", "4"),
    ]
    assert outcome(history(*steps)) == ["3"]
    assert outcome(history(*steps[:3])) == ["kept"]
    assert outcome(history(steps[0])) == []


def test_neither_use_nor_a_patch_of_another_field_launders_a_value():
    poisoned = [("good", "created", "1"), ("bad", "updated", "2")]
    assert outcome(history(*poisoned, ("good", "reinforced", None, "feedback"))) == ["1"]
    assert outcome(history(*poisoned, ("good", "updated", None, "patch"))) == ["1"]
    assert outcome(history(*poisoned, ("good", "reinforced", None))) == ["kept"]


def test_what_it_superseded_comes_back_but_not_what_another_did():
    assert outcome(history(("good", "created", "1"), ("bad", "superseded", None))) == ["1"]
    steps = [("good", "created", "1"), ("bad", "reinforced", None), ("good", "superseded", None)]
    assert outcome(history(*steps)) == ["kept"]


def test_a_deletion_is_never_undone_and_a_redacted_value_never_restored():
    assert outcome(history(("good", "created", "1"), ("bad", "deleted", None))) == []
    changes = history(("good", "created", "1"), ("good", "updated", "2"), ("bad", "updated", "3"))
    changes[1] = changes[1]._replace(record=None)
    assert outcome(changes) == ["withdrawn"]


def test_what_was_inferred_from_a_withdrawn_memory_goes_too():
    histories = {
        "turn": history(("bad", "created", "turn")),
        "fact": history((SYSTEM, "created", "fact"), id="b" * 32, inferred=True, origins=("a" * 32,)),
        "digest": history((SYSTEM, "created", "digest"), id="c" * 32, inferred=True, origins=("b" * 32,)),
        "other": history((SYSTEM, "created", "other"), id="d" * 32, inferred=True, origins=("e" * 32,)),
    }
    found = plan(histories, recorded_since(START, "bad"))
    assert {each.current.text for each in found if each.undo} == {"turn", "fact", "digest"}


def test_a_users_rollback_leaves_expiry_alone():
    changes = history(("good", "created", "1"), (SYSTEM, "expired", None, "sweep"))
    assert plan({"a": changes}, recorded_since(changes[1].recorded_at)) == []


def test_an_undone_value_was_never_true_but_is_still_what_was_known():
    changes = history(("good", "created", "1"), ("bad", "updated", "2"))
    past, decision = decided(changes, plan_return(changes, at_version(changes, 1)).undo)
    [change] = decision.changes
    assert (change.action, change.record.version, change.record.text) == ("updated", 3, "1")
    meanwhile = START + timedelta(hours=1)
    assert record_at([*past, change], meanwhile, None).text == "1"
    assert record_at([*past, change], meanwhile, meanwhile).text == "2"


def test_a_memory_that_changed_after_the_plan_is_passed_over():
    changes = history(("good", "created", "1"), ("bad", "updated", "2"), ("good", "updated", "3"))
    [planned] = plan({"a": changes[:2]}, recorded_since(START, "bad"))
    assert decided(changes, planned.undo)[1].status == "ignored"
