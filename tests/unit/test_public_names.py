"""Every name, command, flag, route and setting that the release's docs showed is still there."""

from pathlib import Path

from tests.stored.public_names import public_names

ROOT = Path(__file__).parents[2]
# What went because users gain by it. The changelog must name each.
REMOVED = {}


def test_nothing_that_the_release_showed_is_gone_unannounced():
    released = set((ROOT / "tests/stored/public_names.txt").read_text().splitlines())
    assert released - {" ".join(name) for name in public_names()} == set(REMOVED)
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert [name for name in REMOVED.values() if name not in changelog] == []
