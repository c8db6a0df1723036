"""The word lists by which two statements are found to say the same, or to conflict."""

SELF, NOT, BE = "self", "not", "be"

# Each pattern is replaced by its word, in this order, in text that is already case-folded.
REWRITES = (
    (r"\b(?:can't|cannot)", "can not"),
    (r"\bwon't", "will not"),
    (r"n't\b|\b(?:never|no longer|no)\b|不再|没有|从不|[不没未别]", NOT),
    (r"^(?:please )?(?:remember|note)(?: that)?\b|^请?记住|\bbest\W*$|\bany ?more\b", ""),
    (r"'(?:m|re)\b|\b(?:am|is|are)\b|是", BE),
    (r"'s\b", ""),
    (r"\b(?:the )?(?:user|customer)\b|\b(?:i|me|my)\b|用户|客户|我(?!们)", SELF),
    (r"'ve\b|\b(?:has|owns?)\b|拥有|有", "have"),
    (r"\b(?:likes?|loves?|enjoys?|prefers?|adores?|(?:a )?(?:big )?(?:fond|fan) of)\b", "like"),
    (r"(?:喜欢|喜爱|偏好|热爱|爱(?=[吃喝]))[吃喝]?", "like"),
    (r"\b(?:hates?|dislikes?|detests?)\b|讨厌[吃喝]?", "not like"),
    (r"\b(?:wants?|would like)\b|想要", "want"),
    (r"\b(?:lives?|resides?|living|based)\b|居住|住(?=在)", "live"),
    (r"\b(?:each|every)\b|每个?", "every"),
    (r"\bvia\b", "by"),
    (r"\be-mail", "email"),
    (r"\bfavourite", "favorite"),
    (r"\bcolour", "color"),
    (r"星期|礼拜", "周"),
    (r"非常|特别|十分|真的|一直", ""),
)
NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
    )
}
CHINESE_NUMERALS = "零一二两三四五六七八九十百千万"

# A statement says the same with or without these.
FILLERS = frozenset(
    {SELF, BE}
    | set("a an the really very quite just also too much do does that of in on at to go get".split())  # noqa: SIM905
    | set("的很挺都也呢啊吧呀在个")
)
OPPOSITES = (
    ("on", "off"),
    ("open", "closed"),
    ("enabled", "disabled"),
    ("active", "inactive"),
    ("allowed", "forbidden"),
    ("married", "single"),
    ("true", "false"),
    ("开", "关"),
)

# A number after one of these names a thing. Any other is a value.
ID_NOUN = r"#|order|ticket|invoice|case|item|room|flight|account|device|course|version|id|[单号票间班]"
# What has one value at a time.
SINGLE_VALUED = (
    r"\b(?:favorite|preferred|name|address|email|birthday|nationality|employer|manager|title|plan|tier|size"
    r"|zone|language|status|deadline|default)\b|最|名字|地址|邮箱|生日|国籍|职位|套餐|尺码|状态"
)
# A clause with one of these states nothing.
UNREAL = (
    r"[?？]|\b(?:if|unless|whether|wish|hope|maybe|perhaps|might|would|could|suppose|imagine|used to)\b"
    r"|如果|要是|假如|希望|也许|可能|以前|曾经|吗"
)
# Other people: what is said of them is not said of the speaker.
OTHERS = (
    r"\b(?:he|she|they|you|mother|mom|mum|father|dad|sister|brother|son|daughter|wife|husband|partner"
    r"|friend|colleague|boss|neighbou?r|cousin|aunt|uncle|grand\w+)\b"
    r"|[他她你妈爸姐妹哥弟]|儿子|女儿|老婆|老公|朋友|同事|老板"
)
SENTENCE = r"(?:[^.!?;。！？；\n]|\.(?=\S))+[.!?;。！？；]*"
CLAUSE_BREAK = r",? but |, and |但是?|不过"
LISTENER = r"\b(?:you|your|thanks?|please|sounds|congrat\w+|bye)\b|[你您谢请]|恭喜|再见"
SPEAKER = r"\b(?:i|we)\b|我(?![的妈爸姐妹哥弟儿女老朋同])"
