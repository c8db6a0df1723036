"""Puts any embedder's cosines on one scale, so that a threshold means the same with each.

Its zero is how near a subject's memories come to questions that have nothing to do with them. Its unit comes
from how much nearer the model puts a question's answer.
"""

from typing import Literal, NamedTuple

import numpy as np

from mnemolog.language.models import Embedder
from mnemolog.recall.cache.table import Scores

Language = Literal["en", "zh"]
# What `answer_gap` gives for the default model.
DEFAULT_GAPS: dict[Language, float] = {"en": 0.135, "zh": 0.084}

# A question and its answer. No two pairs have anything to do with each other.
_PAIRS: dict[Language, dict[str, str]] = {
    "en": {
        "What did he paint?": "I painted the garage door green.",
        "How was the bill settled?": "The invoice was paid in two parts.",
        "What does her cousin collect?": "My cousin has albums full of old stamps.",
        "Which office supplies are missing?": "We ran out of printer paper again.",
        "How does she get to the stadium?": "I always take the number 9 tram to the match.",
        "Which plants does he keep?": "There are three cactuses on my windowsill.",
        "Has she climbed any mountains?": "I reached the top of Kilimanjaro in 2019.",
        "What is wrong with his tooth?": "The dentist says I need a filling.",
        "When does the shop close?": "They are open until eight on weekdays.",
        "What does she do to relax?": "A long hot bath calms me down.",
    },
    "zh": {
        "他给什么刷了漆？": "我把车库的门刷成了绿色。",
        "账单是怎么结的？": "那张发票分两次付清了。",
        "她表哥收藏什么？": "我表哥有好几本旧邮票。",
        "办公室缺什么用品？": "打印纸又用完了。",
        "她怎么去体育场？": "我总是坐九路电车去看球。",
        "他养了哪些植物？": "我的窗台上有三盆仙人掌。",
        "她爬过什么山？": "我前年登上了泰山顶。",
        "他的牙怎么了？": "医生说我得补一颗牙。",
        "商店几点关门？": "他们平时营业到晚上八点。",
        "她怎么放松？": "泡个热水澡能让我平静下来。",
    },
}
# None of those statements answers these.
_UNANSWERED: dict[Language, tuple[str, ...]] = {
    "en": (
        "Who wrote this symphony?",
        "How do vaccines work?",
        "What is the population of Peru?",
        "Explain the offside rule",
        "history of the Roman empire",
        "What is her shoe size?",
        "Does he speak Japanese?",
        "Why is the sky blue?",
        "sorting algorithms",
        "Where did they get married?",
    ),
    "zh": (
        "这首交响曲是谁写的？",
        "疫苗的原理是什么？",
        "秘鲁有多少人口？",
        "解释一下越位规则",
        "罗马帝国的历史",
        "她穿多大的鞋？",
        "他会说日语吗？",
        "天空为什么是蓝色的？",
        "排序算法",
        "他们在哪里结的婚？",
    ),
}


class Scale(NamedTuple):
    slope: float  # turns a difference of this model's cosines into one of the default model's
    unanswered: Scores  # the vectors of those questions

    def lead(self, cosine: float, memories: Scores) -> float:
        """How far a cosine is above what these memories reach by chance."""
        return self.slope * (cosine - float((self.unanswered @ memories.T).max(axis=1).mean()))


def language_of(text: str) -> Language:
    return "zh" if len(text.encode()) > 1.5 * len(text) else "en"


def answer_gap(embedder: Embedder, language: Language) -> tuple[float, Scores]:
    """How much nearer an answer is than the nearest statement that is none; and the unanswered questions."""
    pairs = _PAIRS[language]
    vectors = embedder.embed([*pairs, *pairs.values(), *_UNANSWERED[language]])
    questions, statements, unanswered = np.split(vectors, [len(pairs), 2 * len(pairs)])
    gap = (questions * statements).sum(axis=1).mean() - (unanswered @ statements.T).max(axis=1).mean()
    return float(gap), unanswered


def scale_of(embedder: Embedder, language: Language) -> Scale:
    gap, unanswered = answer_gap(embedder, language)
    return Scale(DEFAULT_GAPS[language] / max(gap, 0.02), unanswered)
