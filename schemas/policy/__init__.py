"""What a tenant can change with no restart."""

from mnemolog.schemas.fields import Request
from mnemolog.schemas.policy.guard import GuardPolicy
from mnemolog.schemas.policy.limits import LimitsPolicy
from mnemolog.schemas.policy.perception import PerceptionPolicy
from mnemolog.schemas.policy.recall import RecallPolicy
from mnemolog.schemas.policy.upkeep import UpkeepPolicy


class Policy(Request):
    perception: PerceptionPolicy = PerceptionPolicy()
    recall: RecallPolicy = RecallPolicy()
    guard: GuardPolicy = GuardPolicy()
    limits: LimitsPolicy = LimitsPolicy()
    upkeep: UpkeepPolicy = UpkeepPolicy()
