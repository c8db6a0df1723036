"""The audit log."""

from mnemolog.producers.calls.group import Group


class AuditCalls(Group):
    pass
