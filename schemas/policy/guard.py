"""A tenant's guard policy."""

from mnemolog.schemas.fields import Request


class GuardPolicy(Request):
    pass
