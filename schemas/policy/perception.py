"""A tenant's perception policy."""

from mnemolog.schemas.fields import Request


class PerceptionPolicy(Request):
    pass
