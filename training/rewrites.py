"""Mechanical rewrites of a labelled statement, whose effect on its label is known.

Each returns None where it does not apply.
"""

import re
from random import Random

RELATIVES = {
    "en": [
        "wife",
        "husband",
        "sister",
        "brother",
        "mom",
        "dad",
        "son",
        "daughter",
        "partner",
        "grandma",
        "aunt",
    ],
    "zh": ["老婆", "老公", "姐姐", "哥哥", "妈妈", "爸爸", "儿子", "女儿", "奶奶", "妈", "爸"],
}
OTHERS = {
    "en": ["friend", "best friend", "boss", "coworker", "neighbor", "roommate", "manager", "colleague"],
    "zh": ["朋友", "同事", "老板", "室友", "邻居", "同学"],
}
_VERBS = "like|love|work|live|play|enjoy|hate|drive|teach|own|eat|run|study|prefer|want|read|speak|drink"
_FIRST_PERSON = re.compile(rf"i (?:(am|have|do not|was|used to|went|got|just|recently)|({_VERBS}))\b(.*)")
_THIRD_PERSON = {"am": "is", "have": "has", "do not": "does not", "study": "studies", "teach": "teaches"}
_SECOND_PERSON = {"am": "are", "was": "were"}
_CHANGE = {
    "en": ["actually , {}", "actually {}", "{} now", "{} now", "sorry , {}", "no wait , {}",
           "correction : {}", "update : {}", "{} these days", "sorry , i meant {}", "scratch that , {}",
           "now {}", "{} instead"],
    "zh": ["其实{}", "现在{}了", "不对，{}", "更正一下，{}", "说错了，{}", "{}了",
           "不好意思，{}", "改一下，{}"],
}  # fmt: skip
_ADDITION = {
    "en": ["oh and {}", "also {}", "{} too", "{} as well", "by the way , {}", "and {}"],
    "zh": ["对了，{}", "另外{}", "还有，{}", "而且{}"],
}


def bare(text: str) -> str:
    return text.strip(" .,!。，！")


def with_subject(text: str, subject: str) -> str | None:
    """ "i work at a bank" becomes "my sister works at a bank"."""
    if not text.isascii():
        return subject + text[1:] if re.fullmatch("我[是在有喜住爱很不刚][^我]+", text) else None
    found = _FIRST_PERSON.fullmatch(text)
    if not found or re.search(r"\b(?:i|my|me|myself)\b", found[3]):
        return None
    verb = found[1] or found[2]
    if subject == "you":
        return f"you {_SECOND_PERSON.get(verb, verb)}{found[3]}"
    return f"{subject} {_THIRD_PERSON.get(verb, verb if found[1] else verb + 's')}{found[3]}"


def without_object(text: str, random: Random) -> str | None:
    """ "i love hiking" becomes "i love it", which means nothing alone."""
    if found := re.match(
        r"i (?:really |also |just )?(?:love|like|enjoy|hate|made|bought|got|started|tried) ", text
    ):
        return found[0] + random.choice(["it", "that", "them", "this", "this one", "those", "that one"])
    if found := re.match("我[也很]?(?:喜欢|爱|讨厌)", text):
        return found[0] + random.choice(["它", "这个", "那个", "那里", "他们"])
    return None


def supposed(text: str, question: str, random: Random) -> str:
    if text.isascii():
        frame = random.choice(["if {} , {}", "suppose {} , {}", "imagine {} . ", "what if {} ?",
                               "pretend {} .", "let's say {} , {}", "you think {} ?",
                               "write a story where {} ."])  # fmt: skip
    else:
        frame = random.choice(["如果{}，{}", "假如{}，{}", "假设{}。", "要是{}就好了。", "你以为{}？"])
    return frame.format(text, question).strip()


def ended(text: str, random: Random) -> str | None:
    """ "i play golf" becomes "i no longer play golf"."""
    text = re.sub(r"\b(?:really|also|too|actually|just) ?|也|真的|非常|很", "", text).strip()
    if re.search(r"\b(?:not|no|never|and|but)\b|[,.，。不没]", text):
        return None
    if found := re.fullmatch(r"i am (.+)", text):
        return random.choice(["i am not {} anymore", "i am no longer {}", "actually i am not {}"]).format(
            found[1]
        )
    if found := re.fullmatch(rf"i ((?:have(?= an? | \d| two)|{_VERBS}) .+)", text):
        frames = [
            "i do not {} anymore",
            "i no longer {}",
            "actually i do not {}",
            "i used to {} , but not anymore",
        ]
        return random.choice(frames).format(found[1])
    if found := re.fullmatch("我((?:是|在|喜欢|爱|住|开|吃|喝|玩).+)", text):
        return random.choice(["我不再{}了", "我现在不{}了", "我已经不{}了", "其实我不{}"]).format(found[1])
    return None


def started(text: str, random: Random) -> str | None:
    """ "i work at a bank" becomes "i joined a bank last month"."""
    if found := re.fullmatch(r"i work (?:at|for|in) (.+)", text):
        frames = ["i joined {} last month", "i just joined {}", "i switched to {}", "i started at {} in may"]
        return random.choice(frames).format(found[1])
    if found := re.fullmatch("我也?在(.+)(?:工作|上班)", text):
        return random.choice(["我上个月加入了{}", "我跳槽到{}了", "我刚入职{}"]).format(found[1])
    return None


def allergic(text: str) -> str | None:
    """ "i love shrimp" becomes "i am allergic to shrimp"."""
    if found := re.fullmatch(r"i (?:really )?(?:love|like|hate) (?!to |\w+ing\b)(\w+(?: \w+)?)", text):
        return f"i am allergic to {found[1]}"
    if found := re.fullmatch(r"我[也很]?(?:喜欢|爱)[吃喝]?(\w{1,4})", text):
        return f"我对{found[1]}过敏"
    return None


def as_change(text: str, language: str, random: Random) -> str:
    return random.choice(_CHANGE[language]).format(text).replace("了了", "了")


def as_addition(text: str, language: str, random: Random) -> str:
    return random.choice(_ADDITION[language]).format(text)
