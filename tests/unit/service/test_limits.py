import asyncio

import pytest

from mnemolog.schemas.errors import RateLimited, ServiceUnavailable
from mnemolog.schemas.policy.limits import LimitsPolicy
from mnemolog.service import limits
from mnemolog.service.limits import TURNS, Limits, end_turn
from mnemolog.service.shared import SIZE, Shared


@pytest.fixture
def two(tmp_path):
    """As two processes see it."""
    (file := tmp_path / "shared").write_bytes(bytes(SIZE))
    return Shared(file), Shared(file)


def test_a_bucket_grants_its_burst_and_then_its_rate_whichever_process_asks(two):
    asked = [(0, 100), (1, 100), (0, 100), (1, 104), (0, 105), (1, 105)]
    assert [two[who].take("t", 10, 2, now)[1] for who, now in asked] == [0, 0, 5, 1, 0, 5]
    assert two[0].take("another", 10, 2, now=105) == (2, 0)


def test_a_batch_above_the_burst_passes_once_and_is_paid_off():
    shared = Shared()
    assert [shared.take("t", amount, 1, now=100)[1] for amount in (1000, 1)] == [0, 991]


def test_a_rate_that_one_process_sets_holds_in_the_other_and_only_a_new_one_fills_the_bucket(two):
    two[0].set_rate("t", 1)
    assert [two[1].take("t", 10, 500, now=100) for _ in range(2)] == [(1, 0), (1, 10)]
    two[0].set_rate("t", 1)
    assert two[1].take("t", 10, 500, now=100) == (1, 10)
    two[0].set_rate("t", 2)
    assert two[1].take("t", 10, 500, now=100) == (2, 0)


def test_more_tenants_than_buckets_push_out_no_debt_and_share_none():
    shared = Shared()
    shared.take("loud", 1000, 1, now=100)
    assert not any(shared.take(f"t{number}", 10, 1, now=100)[1] for number in range(30_000))
    assert shared.take("loud", 1, 1, now=100)[1] == 991


def test_a_flood_queues_behind_itself_and_not_before_another_tenant(monkeypatch):
    monkeypatch.setattr(limits, "TURN_SECONDS", 60)
    monkeypatch.setattr(limits, "MAX_QUEUED", 20)

    async def run():
        shares, working, release = (
            Limits(lambda _: LimitsPolicy(), 2_000, 20_000, Shared()),
            [],
            asyncio.Event(),
        )

        async def request(tenant, waits=False):
            async with shares.turn(tenant):
                working.append(tenant)
                if waits:
                    end_turn()
                await release.wait()

        tasks = [asyncio.create_task(request("loud")) for _ in range(TURNS + 20)]
        tasks += [asyncio.create_task(request("quiet", waits=True)) for _ in range(50)]
        await asyncio.sleep(0)
        assert (working.count("loud"), working.count("quiet")) == (TURNS, 50)
        with pytest.raises(RateLimited, match="waiting"):
            await request("loud")
        release.set()
        await asyncio.gather(*tasks)
        assert working.count("loud") == TURNS + 20

    asyncio.run(run())


def test_a_policy_cannot_raise_the_deployments_limit_and_its_absence_blocks_nothing():
    def away(_):
        raise ServiceUnavailable("Postgres is away")

    async def run():
        shares = Limits(away, requests_per_second=2_000, events_per_second=10, shared=Shared())
        shares.follow("t", LimitsPolicy(events_per_second=1e9))
        shares.count_events("t", 100)
        with pytest.raises(RateLimited, match="10 events a second"):
            shares.count_events("t", 100)

    asyncio.run(run())
