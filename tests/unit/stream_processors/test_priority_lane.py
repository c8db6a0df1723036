import random

from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.stream_processors.ingest.priority_lane import SMALL_BYTES, Queue

BULK = 10 * SMALL_BYTES


def record(offset, key, size=100, partition=0):
    return KafkaMessage("events", partition, offset, key.encode(), b"x" * size)


def test_a_small_record_overtakes_the_bulk_of_another_subject():
    queue = Queue()
    assert queue.join(record(0, "bulk", BULK)) is None
    assert queue.may_overtake(queue.join(record(1, "live")))
    assert not queue.may_overtake(queue.join(record(2, "bulk")))


def test_a_subject_goes_on_overtaking_only_while_its_earlier_records_did():
    queue = Queue()
    queue.join(record(0, "bulk", BULK))
    first, second = queue.join(record(1, "live")), queue.join(record(2, "live"))
    assert not queue.may_overtake(second)
    first.overtook = True
    assert queue.may_overtake(second)


def test_nothing_overtakes_in_a_flood_of_small_records_or_once_it_is_handled():
    queue, bulk = Queue(), record(0, "bulk", BULK)
    queue.join(bulk)
    places = [queue.join(record(offset, f"user{offset}")) for offset in range(1, 30)]
    assert queue.may_overtake(places[0]) and not queue.may_overtake(places[-1])
    queue.leave([bulk, places[0].record])
    assert not any(map(queue.may_overtake, places))


def test_a_gap_or_a_step_back_in_a_partition_starts_a_new_stretch():
    queue = Queue()
    queue.join(record(7, "other", partition=1))
    starts = [queue.join(record(offset, "a")).unbroken_from for offset in (5, 6, 9, 10, 3, 4)]
    assert starts == [5, 5, 9, 9, 3, 3]


def test_each_subject_is_first_decided_in_order_whatever_overtakes_or_fails():
    overtaken = 0
    for seed in range(200):
        chance, queue, waiting, lane, decided = random.Random(seed), Queue(), [], [], {}
        for offset in range(60):
            waiting.append(record(offset, chance.choice("abcdef"), chance.choice((100, 100, BULK))))
            lane += filter(None, [queue.join(waiting[-1])])
            while lane and chance.random() < 0.6:
                place = lane.pop(0)
                if queue.may_overtake(place) and chance.random() < 0.8:
                    decided[place.record] = place.overtook = True
                    overtaken += 1
            if chance.random() < 0.4:
                batch, waiting = waiting[:3], waiting[3:]
                decided |= dict.fromkeys(batch)
                queue.leave(batch)
        for key in {each.key for each in decided}:
            offsets = [each.offset for each in decided if each.key == key]
            assert offsets == sorted(offsets), seed
    assert overtaken > 500
