"""Small users with short memories, in English and Chinese. Model-written and model-labelled.

The public sets are all long conversations. These keep the weights honest for a user of a dozen memories, and
give the threshold its unrelated queries. A line is a memory, then the questions that it answers.
"""
# ruff: noqa: E501

from datetime import UTC, datetime, timedelta

from benchmarks.datasets import Corpus, Question, Turn

PROFILES = {
    "nurse": """
        I live in Berlin | Where does she live? | Which city is home?
        I work night shifts as a nurse at the university hospital | What is her job? | When does she work?
        I'm allergic to peanuts | Any food I should avoid? | allergies
        My daughter Mia turns six in March | Does she have kids? | How old is Mia?
        I drive an old blue Volvo | What car does she have?
        Please keep your answers short | How should I reply to this user?
        I play the cello on Sundays | Which instrument does she play? | musical hobbies
        My father has diabetes | What illness does her dad have?
        Could you help me write a longer note to my landlord about the heating, which has been broken for weeks? | problems with the flat
        I prefer oolong to coffee | What does she like to drink?
        We are flying to Lisbon for Easter | holiday plans | Where is she travelling?
        Our beagle is called Pepper | What is the dog's name? | Does she have pets?
    """,
    "customer": """
        Order 7301 has shipped | Where is order 7301?
        Order 7302 was cancelled | status of 7302
        My router is the AX-20 | Which router do I have? | network equipment
        The wifi drops every evening at around nine | connection problems | When does the internet fail?
        Send invoices to accounts@example.com | Where should the bill go?
        I'm on the family plan | Which subscription does he have?
        Don't phone me before noon | When can we call him?
        We refunded 40 euros for the damaged lamp | Did he get his money back? | What arrived broken?
        I was wondering whether you could tell me a bit more about how all of this works, since I am new here
        Leave parcels with the neighbour at number 12 | delivery instructions
        Pump DT-7821 overheated twice | faults of DT-7821 | Which machine ran too hot?
        Pump DT-7822 passed its inspection | dt7822
    """,
    "student": """
        I'm vegetarian | What should I cook for him? | Does he eat meat?
        I study physics in Toronto | What is his major? | Where does he go to university?
        My exam is on the 14th and I am really nervous | What is he worried about?
        I run 5 km every morning | exercise habits | What sport does he do?
        My girlfriend's name is Priya | Who is his partner?
        I write everything in Rust these days | favourite programming language
        I can't stand horror films | What movies should I not suggest?
        I speak Spanish and a little French | Which languages does he know?
        I take melatonin because I sleep badly | Is he on any medication? | insomnia
        My budget for a laptop is 900 dollars | How much can he spend on a computer?
    """,
    "teacher": """
        我住在杭州 | 她家在哪个城市？ | Where does she live?
        我每周三打羽毛球 | 羽毛球 | 她喜欢什么运动？
        我对海鲜过敏 | 点菜要注意什么？ | 她有什么过敏？
        我在一所中学教数学 | 她的职业是什么？ | 她做什么工作？
        我儿子今年八岁 | 她有孩子吗？
        我养了一只叫团子的猫 | 她的宠物叫什么？
        我妈妈有高血压 | 她母亲身体怎么样？
        我最喜欢喝乌龙茶 | 她爱喝什么？
        你能不能帮我想一想，下个月的家长会上我应该和大家说些什么比较好？ | 家长会
        国庆节我们打算去云南 | 假期有什么旅行计划？
        我开一辆白色的比亚迪 | 她的车是什么牌子？
    """,
    "shopper": """
        订单5821已经发货 | 5821到哪了？
        订单5822申请了退款 | 哪个订单要退钱？
        快递请放在小区门口的驿站 | 包裹送到哪里？
        我穿42码的鞋 | 他的鞋码是多少？
        我不吃辣 | 他的口味 | 饮食上有什么忌口？
        发票抬头写星河科技有限公司 | 开票信息
        我的手机是华为Mate60 | 他用什么手机？
        晚上十点以后不要给我打电话 | 什么时候不方便联系？
        上次买的耳机左边没有声音 | 哪件商品有质量问题？
        我正在学吉他 | 他会什么乐器？
    """,
}

# The older statement, the newer, and a question.
UPDATES = """
    The choir rehearses on Mondays | Choir rehearsals are on Thursdays this term | When does the choir rehearse?
    There are 12 fish in the tank | Counted 15 fish in the tank today | How many fish are in the tank?
    The spare key is under the mat | Put the spare key in the shed | Where is the spare key?
    I can bench 60 kg | Benched 70 kg this morning | How much can he bench?
    Halfway through chapter 3 of the thesis | The thesis is up to chapter 5 | How far along is the thesis?
    Rent is 900 a month | The landlord raised the rent to 980 | How much is the rent?
    Tom is leading the migration project | Aisha took over the migration project | Who leads the migration project?
    I take the bus to the office | Been cycling to the office lately | How does he get to the office?
    Grandma is staying in the hospital | Grandma is back home and resting | Where is grandma?
    The launch is planned for May | The launch slipped to July | When is the launch?
    We have saved 4,000 for the wedding | The wedding fund reached 6,500 | How much is saved for the wedding?
    The baby wakes three times a night | The baby sleeps through the night | How does the baby sleep?
    备用钥匙放在门垫下面 | 备用钥匙放到鞋柜里了 | 备用钥匙在哪里？
    这本小说我读到第三章 | 小说已经看到第九章了 | 小说读到哪里了？
    房租每个月三千 | 房东把房租涨到了三千五 | 房租多少钱？
    周会在周一上午开 | 这个季度周会都在周四下午 | 周会什么时候开？
"""

# None of the users above has anything to say to these.
UNRELATED = """
    What is the boiling point of mercury? | Who won the 1998 World Cup? | quantum chromodynamics
    How do volcanoes form? | What is her blood type? | Which bank holds his mortgage? | medieval castles
    Does he grow tomatoes? | What is the capital of Mongolia? | Explain the rules of chess | tax on dividends
    When was the telescope invented? | 黑洞是怎么形成的？ | 唐朝有多少位皇帝？ | 她的血型是什么？ | 股票行情
    怎么修理水龙头？ | 他的护照什么时候到期？ | 火山喷发的原因 | 围棋规则
"""


def profiles() -> list[Corpus]:
    """Each user twice: said in one conversation session, and stored one by one."""
    corpora = []
    start = datetime(2025, 3, 1, tzinfo=UTC)
    for name, table in PROFILES.items():
        lines = [[cell.strip() for cell in line.split("|")] for line in table.strip().splitlines()]
        questions = [Question(text, frozenset({str(n)})) for n, line in enumerate(lines) for text in line[1:]]
        for session in ("chat", None):
            turns = [
                Turn(str(n), line[0], start + timedelta(hours=n), session) for n, line in enumerate(lines)
            ]
            corpora.append(Corpus(f"{name}-{session or 'apart'}", turns, questions))
    return corpora


def unrelated() -> list[str]:
    return [cell.strip() for line in UNRELATED.strip().splitlines() for cell in line.split("|")]


def updates() -> Corpus:
    """One user, who says each thing once and then says it anew."""
    lines = [[cell.strip() for cell in line.split("|")] for line in UPDATES.strip().splitlines()]
    start = datetime(2025, 3, 1, tzinfo=UTC)
    turns = [
        Turn(f"{side}-{n}", line[side], start + timedelta(days=60 * side + n), f"s{side}-{n}")
        for side in (0, 1)
        for n, line in enumerate(lines)
    ]
    asked = [
        Question(line[2], frozenset({f"1-{n}"}), older=frozenset({f"0-{n}"})) for n, line in enumerate(lines)
    ]
    return Corpus("updates", turns, asked)
