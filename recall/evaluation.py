"""Scores recall on labelled questions, over a grid of `top_k` and thresholds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable
from mnemolog.schemas.fields import parse
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import (
    Cell,
    EvaluationRequest,
    IntentScores,
    LabelledQuestion,
    Recalled,
    RecallRequest,
)


class _Judged(NamedTuple):
    expected: int
    results: list[tuple[float, set[str]]]  # each one's score, and which of the expected it is


def evaluate(request: EvaluationRequest, recall: Callable[[RecallRequest], Recalled]) -> list[IntentScores]:
    """Each question is asked once, with no threshold. The grid is cut from its answer."""
    sizes, thresholds = sorted(set(request.top_k)), sorted(set(request.thresholds))
    by_intent: defaultdict[str | None, list[_Judged]] = defaultdict(list)
    for question in request.questions:
        by_intent[question.intent].append(_judge(question, sizes[-1], recall))
    scores = []
    for intent, judged in by_intent.items():
        grid = [_cell(judged, size, threshold) for size in sizes for threshold in thresholds]
        widest = grid[-len(thresholds) :]
        best = max(cell.f1 for cell in widest)
        tied = [cell for cell in widest if cell.f1 == best]
        # The middle of equally good thresholds is the furthest from a mistake. With no hit, none is good.
        chosen = tied[(len(tied) - 1) // 2 if best else 0]
        scores.append(IntentScores(intent=intent, questions=len(judged), chosen=chosen, grid=grid))
    return scores


def with_thresholds(policy: Policy, scores: Sequence[IntentScores]) -> Policy:
    """Refuses an intent whose labels matched nothing: any threshold would be a guess."""
    if any(not each.chosen.f1 for each in scores):
        raise InvalidRequest(
            "questions: for one intent nothing that is expected was recalled, so no threshold was written. "
            "Check user_id, and that expected holds event ids, memory ids or keys."
        )
    given = policy.model_dump(mode="json", exclude_unset=True, by_alias=True)
    recall = given.setdefault("recall", {})
    for each in scores:
        if each.intent is None:
            recall["threshold"] = each.chosen.threshold
        else:
            recall.setdefault("thresholds", {})[each.intent] = each.chosen.threshold
    return parse(Policy, given)


def _judge(question: LabelledQuestion, top_k: int, recall: Callable[[RecallRequest], Recalled]) -> _Judged:
    fields = question.model_dump(exclude={"expected"}, exclude_none=True)
    answer = recall(RecallRequest(**fields, top_k=top_k, threshold=0, max_tokens=0, timeout=30))
    if lost := sorted(set(answer.degraded) - {"reranker", "vectors"}):
        raise ServiceUnavailable(f"Recall is without {', '.join(lost)}, which would skew it; retry later.")
    expected = set(question.expected)
    results = [
        (memory.score or 0.0, expected & {memory.id, memory.event_id, memory.key or "", *memory.sources})
        for memory in answer.memories
    ]
    return _Judged(len(expected), results)


def _cell(judged: Sequence[_Judged], top_k: int, threshold: float) -> Cell:
    measures = []
    for expected, results in judged:
        kept = [names for score, names in results[:top_k] if score >= threshold]
        recall = len(set().union(*kept)) / expected if expected else 1.0
        precision = fmean(map(bool, kept)) if kept else float(not expected)
        measures.append((recall, precision, 2 * recall * precision / (recall + precision or 1)))
    recall, precision, f1 = (round(fmean(column), 4) for column in zip(*measures, strict=True))
    return Cell(top_k=top_k, threshold=threshold, recall=recall, precision=precision, f1=f1)
