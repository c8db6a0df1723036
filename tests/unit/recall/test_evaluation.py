from mnemolog.recall.evaluation import evaluate, with_thresholds
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import EvaluationRequest, Recalled
from tests.unit.recall.given import NOW, memory

SCORES = {"known": [0.9, 0.35, 0.1], "unrelated": [0.25], "faint": [0.15]}


def recall(request):
    memories = [memory(n, "x").public("u", NOW) for n in range(len(SCORES[request.query]))]
    for one, score in zip(memories, SCORES[request.query], strict=True):
        one.score = score
    return Recalled(id="r", memories=memories, context="")


def test_each_intent_gets_the_middle_of_its_best_thresholds():
    questions = [
        {"user_id": "u", "query": "known", "expected": ["e0"], "intent": "a"},
        {"user_id": "u", "query": "unrelated", "expected": [], "intent": "a"},
        {"user_id": "u", "query": "faint", "expected": ["e0", "e7"]},
    ]
    request = EvaluationRequest(questions=questions, top_k=[2, 1], thresholds=[0, 0.3, 0.4, 0.6, 0.8, 0.95])
    named, default = scores = evaluate(request, recall)
    cells = {(cell.top_k, cell.threshold): (cell.recall, cell.precision) for cell in named.grid}
    assert (cells[2, 0], cells[2, 0.3], cells[1, 0.3], cells[2, 0.95]) == (
        (1, 0.25),
        (1, 0.75),
        (1, 1),
        (0.5, 0.5),
    )
    assert default.chosen.recall == 0.5
    policy = with_thresholds(Policy(recall={"threshold": 0.5, "thresholds": {"b": 0.1}}), scores)
    assert policy.model_dump(exclude_unset=True) == {
        "recall": {"threshold": 0, "thresholds": {"b": 0.1, "a": 0.6}}
    }
