"""Recall, scored on a tenant's own questions."""

from functools import partial

from fastapi import APIRouter

from mnemolog.recall.evaluation import evaluate, with_thresholds
from mnemolog.schemas.recall import Evaluation, EvaluationRequest
from mnemolog.service.context import Admin, Wired
from mnemolog.sinks.postgres.acts import record_act

router = APIRouter(prefix="/v1", tags=["Recall"])


@router.post("/evaluations")
def evaluate_recall(request: EvaluationRequest, admin: Admin, context: Wired) -> Evaluation:
    """Score labelled questions over a grid of `top_k` and thresholds, and choose a threshold by intent."""
    scores = evaluate(request, partial(context.recall.recall, admin))
    if request.apply:
        policies = context.stores.policies
        policies.update(admin.tenant, lambda policy: with_thresholds(policy, scores))
        record_act(context.stores.database, admin, "policy.set", sections=["recall"])
    return Evaluation(intents=scores, applied=request.apply)
