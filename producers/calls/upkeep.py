"""Forgetting and consolidation."""

from mnemolog.producers.calls.group import Group


class UpkeepCalls(Group):
    pass
