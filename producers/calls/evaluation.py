"""Recall, scored on the tenant's own questions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mnemolog.producers.calls.group import Group
from mnemolog.producers.plan import Plan, Send, call
from mnemolog.schemas.evaluation import Evaluation, EvaluationRequest, LabelledQuestion
from mnemolog.schemas.fields import parse

# Enough for a tenant whose policy reranks every recall.
_SECONDS_A_QUESTION = 2.0


class EvaluationCalls(Group):
    @call
    def evaluate(
        self,
        questions: Iterable[LabelledQuestion | Mapping[str, Any]],
        *,
        top_k: Sequence[int] | None = None,
        thresholds: Sequence[float] | None = None,
        apply: bool = False,
    ) -> Plan[Evaluation]:
        """Score recall over a grid. With `apply`, write each intent's best threshold into the policy."""
        grid = {name: list(given) for name, given in (("top_k", top_k), ("thresholds", thresholds)) if given}
        request = parse(EvaluationRequest, {"questions": list(questions), "apply": apply, **grid})
        timeout = self.timeout + _SECONDS_A_QUESTION * len(request.questions)
        return (yield Send("POST", "/v1/evaluations", body=request, timeout=timeout)).read(Evaluation)
