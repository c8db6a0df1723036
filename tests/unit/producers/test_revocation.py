from mnemolog import Client, NotAuthenticated
from mnemolog.producers.kafka.buffer import Queued
from mnemolog.producers.kafka.revocation import RevocationCheck


def watched(server):
    """A check over four records, two in each of two partitions, and the ids that it finds to be late."""
    late, client = [], Client(server.url, "key", retries=0)

    def refused(error, events):
        assert isinstance(error, NotAuthenticated)
        late.extend(queued.id for queued in events)

    check = RevocationCheck(lambda timeout: client.me(), refused)
    for partition, offset in ((0, 4), (0, 5), (1, 4), (1, 5)):
        check.add([Queued(f"{partition}-{offset}", f"user {partition}", b"{}", 0.0)], partition, offset)
    return check, late


def revoked(offsets):
    return 401, {"type": "urn:mnemolog:problem:not-authenticated", "revoked_offsets": offsets}


def test_only_the_records_past_a_revocation_are_late_even_if_an_outage_came_first(server):
    server.script((503, b""), revoked({"0": 5, "1": 6}))
    check, late = watched(server)
    check.check_new(30)
    assert late == []
    for _ in range(2):
        check.check_new(30)
    assert (late, len(server.seen)) == (["0-5"], 2)


def test_an_erased_users_events_are_not_handed_back(server):
    server.script(revoked({}))
    check, late = watched(server)
    check.forget("user 0")
    check.check_new(30)
    assert late == ["1-4", "1-5"]
