"""The English and Chinese wordings that recall listens for. Each is matched against lower-case text."""

import re

# The query points at the last few turns.
JUST_NOW = re.compile(
    r"\bjust now\b|\b(?:a|one) (?:moment|minute|second|sec) ago\b|\b(?:a few )?(?:moments|minutes) ago\b"
    r"|\bjust (?:say|said|tell|told|ask|asked|mention|mentioned|type|typed|send|sent|write|wrote)\b"
    r"|\bjust talk(?:ed|ing)\b"
    r"|\b(?:my|your|the) (?:last|previous) (?:message|question|answer|reply)\b|\blast thing (?:i|you|we)\b"
    r"|刚才|剛才|方才|[刚剛]{1,2}[我你]?(?:说|說|问|問|提|讲|聊|告诉|那|的)|上一(?:句|条消息|个问题)"
)

# The query asks what was true before a change. "Before the meeting" and "is used to" do not.
PAST = re.compile(
    r"(?<!\bis )(?<!\bare )(?<!\bbe )(?<!\bam )(?<!\bget )\bused to\b|\bdid\b.{1,40}\buse to\b"
    r"|\b(?:previous(?:ly)?|former(?:ly)?|originally)\b"
    r"|\bin the past\b(?! (?:\w+ ){0,2}(?:day|week|month|year)s?\b)"
    r"|\b(?:my|his|her|their|our|'s) old\b"
    r"|\b(?:did|was|were|had|has|have)\b.{1,80}\bbefore"
    r"(?:\W*$| (?:that|this|moving|switching|changing|joining)\b"
    r"| \w+ (?:moved|switched|changed|joined|left)\b)"
    r"|(?<![点分号日天周月年])(?:以前|之前)|从前|原来|原先|曾经|过去(?:的|在|是|住|用)|上一(?:份|家|任)|旧的"
)

# The query asks what holds today, whatever else in it is "former" or "old".
PRESENT = re.compile(r"\b(?:currently|nowadays|these days|at present)\b|\bnow\W*$|现在|目前|如今")

# The query asks for the earliest of several, so the newest must not be moved up.
EARLIEST = re.compile(
    r"\b(?:first(?! (?:\w+ )?(?:day|week|month|year)s\b)|earliest|initial(?:ly)?)\b|第一次|最早|最初"
)

ASKS_WHEN = re.compile(
    r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|week|day|date|time)\b"
    r"|什么时候|何时|哪一?[天年]|几月|几号|多久"
)

FIRST_PERSON, FIRST_PERSON_ZH = (b"i", b"my", b"me", b"we", b"our"), "我"
SECOND_PERSON, SECOND_PERSON_ZH = (b"you", b"your"), "你您"

# Whose words are wanted: "what did you recommend", "what did I say", or both sides of a conversation.
_SPOKE = (
    r"(?:(?:\w+ly|just|once|also) )?"
    r"(?:\w+[^e\W]ed|said|told|gave|given|wrote|written|made|sent|taught|came up)\b"
)
ASSISTANTS_WORDS = re.compile(
    rf"\b(?:did|had) you\b(?! know)|\byou(?:'ve|'d| have| had)? {_SPOKE}"
    r"|\byour (?:\w+ )?(?:advice|answer|explanation|recommendation|reply|suggestion|tip)s?\b"
    r"|\b(?:did|has) the (?:assistant|agent|bot|ai)\b"
    rf"|\bthe (?:assistant|agent|bot|ai) {_SPOKE}"
    r"|(?:[你您]|助手)(?:之前|以前|上次|上回|当时|刚才|昨天|曾经?|[给跟和向对]我)*(?:说|讲|提到?|告诉我?|推荐|建议|写|给)"
    r"(?:给?我)?[过的了]|[你您](?:之前|以前|上次|上回|当时|昨天)[^。？！，]{0,4}(?:说|讲|告诉|推荐|建议)|[你您]的(?:建议|推荐|回答)"
)
USERS_WORDS = re.compile(
    r"\b(?:did|have|had) (?:i|the user) (?:ever )?"
    r"(?:say|said|tell|told|ask|mention|write|wrote|want|bring|brought)"
    r"|\b(?:i|the user)(?:'ve| have| had)? (?:said|told|asked|mentioned|wrote|brought up)\b"
    r"|我(?:之前|以前|上次|当时|昨天|曾经?|[跟和向对][你您])*(?:说|讲|问|提到?|告诉[你您]?)[过的了]"
)
BOTH_SIDES = re.compile(
    r"\b(?:summar|recap\b|remind me\b)|\bwe(?:'ve| have)? (?:talk|discuss|cover|decide|agree)"
    r"|总结|回顾|(?:我们|咱们).{0,4}(?:聊|讨论|谈)"
)

# The answer is several things, which were probably said at different times.
LISTS = re.compile(
    r"\b(?:what|which)\b.{0,30}\b(?:are|were|have)\b|\b(?:what|which) (?:\w+ ){0,2}\w{2,}[^aeisu\W]s\b"
    r"|\b(?:what|which) (?:\w+ ){0,2}\w{3,}es\b|\bha(?:s|ve) \w+ \w+(?:ed|en)\b"
    r"|\b(?:how many|list|all|both|in common|recap)\b|\bsummar|哪些|总结|回顾|几次|所有|列出"
)

# One sentence that asks. With a period in it, the period is what it asks about.
QUESTION = re.compile(
    r"^\W*(?:(?:can|could) you |please )?"
    r"(?:what|which|who|where|when|why|how|did|was|were|any|show|list|summari[sz]e|recap|tell me|remind me)\b"
    r"[^.!?]*[.!?]*$|^[^。！？，]*(?:什么|啥|哪|谁|吗|多少|总结|回顾)[^。！？，]*[。！？]*$"
)
# "On 3 May" and "5月" name a month, and leave the year open.
MONTH = re.compile(r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|[\d一二三四五六七八九十]月")
FIXED_YEAR = re.compile(
    r"\d{4}|\b(?:year|last|this|next|ago|yesterday|today|tomorrow)\b|[年昨今明]|[上这下本]个?[周月]"
)
PAST_TENSE = re.compile(r"\b(?:did|was|were|happened|have i|have we)\b|了|过")

# These speak of the conversation or of the form of the answer, and say little of what is looked for.
FRAMING = """
    tell say talk mention discuss discussion conversation chat session summary summarize summarise recap
    remind comprehensive list different aspect kind type throughout across including bring walk give provide
    show suggest recommend please help many much ever likely
"""

# The words by which a query asks for each of the learned reader's topics.
TOPICS = {
    topic: re.compile(rf"\b(?:{english})\b|{chinese}")
    for topic, (english, chinese) in {
        "identity": (r"how old|age|birthday|nationality|identity", "多大|年龄|生日"),
        "home": (r"lives?|living|home|hometown|moved?|house|apartment", "住|家乡|老家"),
        "work": (r"jobs?|works?|careers?|professions?|occupation|business", "工作|职业"),
        "education": (
            r"stud(?:y|ies|ied)|schools?|college|university|degree|major|education",
            "学校|专业|学历",
        ),
        "family": (r"family|kids|child(?:ren)?|parents|siblings|relatives|married", "家人|家庭|孩子|父母"),
        "social": (r"friends?|relationships?|social", "朋友|社交"),
        "pets": (r"pets?|animals?|dogs?|cats?", "宠物"),
        "health": (r"health|allerg\w+|illness\w*|medic\w+|injur\w+|conditions?", "健康|身体|过敏|病"),
        "food": (r"foods?|dish(?:es)?|eats?|drinks?|diet|cuisines?|meals?|recipes?", "吃|喝|饮食|口味"),
        "hobbies": (
            r"hobby|hobbies|activit\w+|interests?|sports?|pastimes?|free time|for fun",
            "爱好|兴趣|运动",
        ),
        "media": (r"books?|movies?|films?|shows|series|music\w*|bands?|songs?|games?", "书|电影|音乐|游戏"),
        "travel": (
            r"travel\w*|trips?|visit\w*|vacations?|holidays?|countries|cities|places",
            "旅[行游]|去过",
        ),
        "possessions": (r"owns?|bought|buy|purchase\w*|cars?", "买|拥有"),
        "beliefs": (r"beliefs?|believes?|religio\w+|politic\w+|values", "信仰|宗教"),
        "traits": (r"personality|traits?|character", "性格"),
        "preferences": (r"likes?|dislikes?|prefer\w*|favou?rites?", "喜欢|喜好|偏好|讨厌"),
        "plans": (r"plans?|planning|goals?|dreams?", "计划|打算|目标"),
        "events": (r"events?|happened", "经历|发生"),
    }.items()
}
