"""Keys and the review queue."""

from mnemolog.producers.calls.group import Group


class AccessCalls(Group):
    pass
