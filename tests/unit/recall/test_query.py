import pytest

from mnemolog.schemas.policy import Policy
from tests.unit.recall.given import query_of


def test_days_are_those_of_the_callers_zone_then_the_tenants_then_the_times_offset():
    brussels, late = {"perception": {"timezone": "Europe/Brussels"}}, "2025-12-20T23:30:00Z"
    assert query_of(time=late).asked_at.day == 20
    assert query_of(time=late, policy=brussels).asked_at.day == 21
    assert query_of(time=late, policy=brussels, timezone="America/Lima").asked_at.day == 20


@pytest.mark.parametrize(
    ("policy", "used"),
    [
        ({}, True),
        ({"recall": {"use_model": False}, "guard": {"use_model": True}}, False),
        ({"recall": {"use_model": False}, "chat": {"enabled": True}}, True),
        ({"chat": {"enabled": False}}, False),
    ],
)
def test_the_chat_models_switch_follows_recalls_unless_it_is_set(policy, used):
    assert Policy.model_validate(policy).uses_chat is used
