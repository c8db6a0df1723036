"""What a tenant can change with no restart."""

from pydantic import Field

from mnemolog.schemas.fields import Request
from mnemolog.schemas.policy.guard import GuardPolicy
from mnemolog.schemas.policy.limits import LimitsPolicy
from mnemolog.schemas.policy.perception import PerceptionPolicy
from mnemolog.schemas.policy.recall import RecallPolicy
from mnemolog.schemas.policy.upkeep import UpkeepPolicy
from mnemolog.schemas.profile import ProfilePolicy


class ChatPolicy(Request):
    enabled: bool | None = Field(
        None,
        description="Whether any of the tenant's text may go to the chat model, for recall, distillation or "
        "the guard. Each of them has its own switch too. If this is not set, it follows `recall.use_model`.",
    )


class Policy(Request):
    perception: PerceptionPolicy = PerceptionPolicy()
    profile: ProfilePolicy = ProfilePolicy()
    recall: RecallPolicy = RecallPolicy()
    guard: GuardPolicy = GuardPolicy()
    limits: LimitsPolicy = LimitsPolicy()
    upkeep: UpkeepPolicy = UpkeepPolicy()
    chat: ChatPolicy = ChatPolicy()

    @property
    def uses_chat(self) -> bool:
        return self.recall.use_model if self.chat.enabled is None else self.chat.enabled
