"""Which records of a backlog go ahead. Every run draws the same examples."""

import random
from collections import Counter, defaultdict

import pytest

from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.stream_processors.ingest import fair_queue
from mnemolog.stream_processors.ingest.fair_queue import FLOW_BYTES, SMALL_BYTES, FairQueue


class Backlog:
    def __init__(self):
        self.queue, self.ends = FairQueue({}), Counter()

    def send(self, tenant, user, size=500, partition=0):
        value = (b'{"tenant":"%b",' % tenant.encode()).ljust(size)
        record = KafkaMessage("events", partition, self.ends[partition], f"{tenant}/{user}".encode(), value)
        self.ends[partition] += 1
        self.queue.add(record)
        return record

    def flood(self, tenant, count, size=500):
        return [self.send(tenant, number % 500, size) for number in range(count)]

    def round(self):
        turns = list(self.queue.turns())
        for turn in turns:
            self.queue.end(turn, len(turn.records))
        return [turn.records for turn in turns]


@pytest.fixture
def backlog():
    return Backlog()


@pytest.mark.parametrize("flooded", [5, 20_000])
@pytest.mark.parametrize("size", [500, 2 * SMALL_BYTES])
def test_a_write_goes_ahead_of_another_tenants_flood_of_any_depth(backlog, flooded, size):
    backlog.flood("loud", flooded, 2_000)
    assert backlog.round() == []
    live = backlog.send("quiet", "ann", size)
    assert backlog.round() == [[live]]
    assert backlog.queue.went_ahead(live)
    assert backlog.round() == []


def test_a_flood_that_has_ended_still_counts_until_it_is_decided(backlog):
    backlog.flood("loud", 20_000)
    backlog.queue.advance({0: 15_000})
    live = backlog.send("quiet", "ann")
    assert backlog.round() == [[live]]
    backlog.queue.advance(backlog.ends)
    assert not backlog.queue


def test_a_small_write_goes_ahead_of_its_own_tenants_bulk_but_not_of_its_users(backlog):
    bulk = backlog.flood("one", 3, 100_000)
    late, live = backlog.send("one", 2), backlog.send("one", "ann")
    assert backlog.round() == [[live]]
    backlog.queue.advance({0: bulk[-1].offset + 1})
    backlog.send("one", 0, 100_000)
    assert backlog.round() == [[late]]


def test_a_second_flood_gets_one_short_turn_in_each_round(backlog):
    backlog.flood("loudest", 10_000)
    backlog.flood("loud", 5_000)
    live = backlog.send("quiet", "ann")
    loud, quiet = backlog.round()
    assert quiet == [live]
    assert 0 < sum(len(record.value) for record in loud) <= SMALL_BYTES


def test_nothing_passes_a_record_of_its_user_that_failed_or_is_being_decided(backlog):
    backlog.flood("loud", 100)
    first = backlog.send("quiet", "ann")
    [turn] = backlog.queue.turns()
    second = backlog.send("quiet", "ann", 2 * SMALL_BYTES)
    assert backlog.round() == []
    backlog.queue.end(turn, 0)
    assert backlog.round() == []
    assert not backlog.queue.went_ahead(first)
    backlog.queue.advance({0: first.offset + 1})
    backlog.flood("loud", 100)
    assert backlog.round() == [[second]]


def test_what_is_kept_of_a_flood_is_bounded_and_is_let_go(backlog):
    for number in range(20_000):
        backlog.send("loud", number)
    [flow] = backlog.queue._flows.values()
    assert sum(len(each.record.value) for each in flow.kept) <= FLOW_BYTES
    backlog.queue.advance(backlog.ends)
    assert (backlog.queue._last, backlog.queue._kept_bytes) == ({}, 0)


@pytest.mark.parametrize("seed", range(10))
def test_each_users_records_are_decided_in_order(backlog, monkeypatch, seed):
    monkeypatch.setattr(fair_queue, "FLOW_BYTES", 30_000)
    monkeypatch.setattr(fair_queue, "_LEAST_PRUNED", 1)
    draw, sent, done, decided = random.Random(seed), defaultdict(list), set(), Counter()
    running, ahead = [], 0
    for _ in range(1_500):
        user = draw.randrange(12)
        record = backlog.send(draw.choice("aaabc"), user, draw.choice((300, 900, 9_000)), user % 3)
        sent[record.key].append(record)
        running += backlog.queue.turns()
        if running and draw.random() < 0.7:
            turn = running.pop(draw.randrange(len(running)))
            count = len(turn.records) if draw.random() < 0.9 else draw.randrange(len(turn.records))
            for one in turn.records[:count]:
                earlier = (each for each in sent[one.key] if each.offset < one.offset)
                assert all(each in done or each.offset < decided[each.partition] for each in earlier)
                done.add(one)
            ahead += count
            backlog.queue.end(turn, count)
        if draw.random() < 0.1:
            partition = draw.randrange(3)
            decided[partition] = draw.randint(decided[partition], backlog.ends[partition])
            backlog.queue.advance(decided)
    assert ahead > 100
