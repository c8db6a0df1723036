import numpy as np
import pytest

from mnemolog.recall.ranking.calibration import DEFAULT_GAPS, scale_of


class Model:
    """Its questions and statements have these cosines, where they are unrelated and where they answer."""

    def __init__(self, unrelated, related):
        self.shares = np.sqrt([unrelated, related - unrelated, 1 - related])

    def embed(self, texts):
        shared, paired, own = self.shares
        pairs = np.eye(20)[[*range(10), *range(20)]]
        return np.hstack([np.full((len(texts), 1), shared), paired * pairs, own * np.eye(len(texts))])


@pytest.mark.parametrize("cosines", [(0.05, 0.5), (0.75, 0.85)])
@pytest.mark.parametrize("language", ["en", "zh"])
def test_an_answer_has_the_same_lead_under_any_model_and_an_unrelated_memory_none(cosines, language):
    model = Model(*cosines)
    scale, memories = scale_of(model, language), model.embed([""] * 30)[:5]
    assert [scale.lead(cosine, memories) for cosine in cosines] == pytest.approx([0, DEFAULT_GAPS[language]])
