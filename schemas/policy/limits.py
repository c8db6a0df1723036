"""A tenant's own rate limits. They can only lower the deployment's."""

from pydantic import Field

from mnemolog.schemas.fields import Request


class LimitsPolicy(Request):
    requests_per_second: float | None = Field(None, ge=1, allow_inf_nan=False)
    events_per_second: float | None = Field(None, ge=1, allow_inf_nan=False)
