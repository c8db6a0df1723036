import pytest

from mnemolog.schemas.policy import Policy
from mnemolog.schemas.policy.update import PolicyUpdate, updated

SET = {
    "guard": {"strict_keys": ["shipping/*"], "routine_keys": ["a"]},
    "upkeep": {"costs": {"quota": 10, "daily_turns": 5}},
    "recall": {"flows": {"refund": {"keys": ["a"]}}},
}
ALL = Policy().guard.redact


def after(asked, **flags):
    return updated(Policy.model_validate(SET), PolicyUpdate.model_validate(asked), **flags)


def stored(policy):
    return policy.model_dump(mode="json", exclude_unset=True, exclude={"change"})


def test_an_empty_policy_changes_nothing():
    policy = after({})
    assert (stored(policy), policy.change.differences) == (SET, [])


def test_only_the_named_fields_change_and_each_is_reported():
    policy = after({"upkeep": {"costs": {"quota": None}}, "guard": {"quarantine": False}})
    assert stored(policy) == SET | {
        "upkeep": {"costs": {"quota": None, "daily_turns": 5}},
        "guard": SET["guard"] | {"quarantine": False},
    }
    assert [(one.field, one.before, one.after) for one in policy.change.differences] == [
        ("guard.quarantine", True, False),
        ("upkeep.costs.quota", 10, None),
    ]


def test_a_map_is_one_field_so_an_entry_can_be_removed():
    assert after({"recall": {"flows": {}}}).recall.flows == {}


def test_a_short_list_of_protections_turns_none_off():
    policy = after({"guard": {"redact": ["national_id"], "strict_keys": ["tax/*"]}})
    assert (policy.guard.redact, policy.guard.strict_keys) == (ALL, ["shipping/*", "tax/*"])
    assert policy.change.kept_on == {"guard.redact": ALL[:-1], "guard.strict_keys": ["shipping/*"]}


@pytest.mark.parametrize(
    ("kinds", "flags"), [(["card"], {"weaken": True}), (["card"], {"replace": True}), ([], {})]
)
def test_a_protection_goes_off_when_that_is_asked_for(kinds, flags):
    policy = after({"guard": {"redact": kinds}}, **flags)
    assert (policy.guard.redact, policy.change.kept_on) == (kinds, {})


def test_replace_resets_the_rest():
    assert stored(after({}, replace=True)) == {}


def test_an_answer_can_be_sent_back():
    answer = after({"limits": {"events_per_second": 5}})
    assert stored(after(answer.model_dump(mode="json", exclude_unset=True))) == stored(answer)


def test_a_model_approves_nothing_unless_the_policy_says_so():
    assert not Policy().guard.use_model
