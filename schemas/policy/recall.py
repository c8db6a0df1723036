"""A tenant's recall policy."""

from mnemolog.schemas.fields import Request


class RecallPolicy(Request):
    pass
