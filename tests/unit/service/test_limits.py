import asyncio

import pytest

from mnemolog.schemas.errors import RateLimited, ServiceUnavailable
from mnemolog.schemas.policy.limits import LimitsPolicy
from mnemolog.service import limits
from mnemolog.service.limits import TURNS, Limits, TokenBucket, end_turn


def test_a_bucket_grants_its_burst_and_then_its_rate():
    bucket = TokenBucket()
    assert [bucket.take(10, 2, now=100) for _ in range(3)] == [0, 0, 5]
    assert bucket.take(10, 2, now=104) == 1
    assert bucket.take(10, 2, now=105) == 0


def test_a_batch_above_the_burst_passes_once_and_is_paid_off():
    bucket = TokenBucket()
    assert bucket.take(1000, 1, now=100) == 0
    assert bucket.take(1, 1, now=100) == 991


def test_a_flood_queues_behind_itself_and_not_before_another_tenant(monkeypatch):
    monkeypatch.setattr(limits, "TURN_SECONDS", 60)
    monkeypatch.setattr(limits, "MAX_QUEUED", 20)

    async def run():
        shares, working, release = Limits(lambda _: LimitsPolicy(), 2_000, 20_000), [], asyncio.Event()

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
        shares = Limits(away, requests_per_second=2_000, events_per_second=10)
        shares.follow("t", LimitsPolicy(events_per_second=1e9))
        shares.count_events("t", 100)
        with pytest.raises(RateLimited, match="10 events a second"):
            shares.count_events("t", 100)

    asyncio.run(run())
