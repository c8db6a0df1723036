"""Export and import of all that is held about a person."""

from mnemolog.producers.calls.group import Group


class PortabilityCalls(Group):
    pass
