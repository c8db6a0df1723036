"""A tenant's guard policy."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from mnemolog.schemas.fields import Id, Request

Secret = Literal["api_key", "private_key", "password", "card", "national_id"]
KeyPatterns = Annotated[list[Id], Field(max_length=100)]


class GuardPolicy(Request):
    quarantine: bool = Field(
        True, description="Hold planted instructions on write, and withhold them on read."
    )
    redact: list[Secret] = Field(list(get_args(Secret)), description="The secrets to remove before storing.")
    strict_lane: bool = Field(True, description="Hold changes to payment details and permissions.")
    strict_keys: KeyPatterns = Field([], description="More keys for the strict lane, as in `shipping/*`.")
    routine_keys: KeyPatterns = Field([], description="Keys that never take it.")
    use_model: bool = Field(False, description="Let the chat model approve what is in the strict lane.")
