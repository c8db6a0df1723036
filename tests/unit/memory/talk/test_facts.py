"""Facts drawn from talk, and how later talk changes them."""

from datetime import UTC, datetime

import pytest

from mnemolog.schemas.record import Triple

JANUARY, MARCH, JUNE = (datetime(2025, month, 1, tzinfo=UTC) for month in (1, 3, 6))


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("I live in Shanghai", {"~user/home": "Shanghai"}),
        ("i live in new york", {"~user/home": "new york"}),
        ("My father has diabetes", {"~user.father/condition/diabetes": "diabetes"}),
        ("我爸有糖尿病", {"~user.father/condition/糖尿病": "糖尿病"}),
        (
            "My mom is a nurse and lives in Leeds",
            {"~user.mother/title": "nurse", "~user.mother/home": "Leeds"},
        ),
        ("Mother Teresa is from Albania", {}),
        ("My friend Anna works at Globex", {"~anna/employer": "Globex"}),
        ("I'm lactose intolerant", {"~user/condition/lactose-intolerance": "lactose intolerance"}),
        ("我乳糖不耐受", {"~user/condition/乳糖不耐受": "乳糖不耐受"}),
        ("我出生在索马里", {"~user/origin": "索马里"}),
        ("我儿子才两岁", {"~user.son/age": "两岁"}),
        ("我搬到滨江区江南大道66号了", {"~user/address": "滨江区江南大道66号"}),
        (
            "Our billing address is 12 Park Row, Leeds LS1 5HD",
            {"~user/billing-address": "12 Park Row, Leeds LS1 5HD"},
        ),
        (
            "My address is 4500 N. Lamar Blvd, Apt 12, Austin, TX 78756. Ship it there",
            {"~user/address": "4500 N. Lamar Blvd, Apt 12, Austin, TX 78756"},
        ),
        ("My address is Hauptstrasse 5, 10115 Berlin", {"~user/address": "Hauptstrasse 5, 10115 Berlin"}),
        (
            "I'm allergic to peanuts and shellfish",
            {"~user/allergy/peanut": "peanuts", "~user/allergy/shellfish": "shellfish"},
        ),
        ("My locker code is 4471", {"~user/locker-code": "4471"}),
        ("Order 7301 has shipped", {"~order/7301": "shipped"}),
        ("A friend of my sister lives in Rome", {}),
        ("Sounds like fun", {}),
    ],
)
def test_extraction(talk, text, facts):
    assert talk.given(text).facts() == facts


@pytest.mark.parametrize(
    "text",
    [
        "We have a big family, like 6 people",
        "I'm pregnant",
        "I've been studying real hard",
        "I'm a teacher's pet",
        "I go by bus",
        "we are 6 and we will arrive at noon",
        "We moved to Fastify",
        "I would love to move to a city and become a lawyer",
        "Show the account where the name is Bertrand",
        "The customer lives in Tucson",
        "因为新浪是日本人的",
        "我从16岁开始工作",
        "儿子是高中生",
    ],
)
def test_a_value_that_cannot_be_checked_gives_no_fact(talk, text):
    assert talk.given(text).facts() == {}


LETTER = "My name is Dana Wolfe. I live in Tucson. I am allergic to penicillin."


@pytest.mark.parametrize(
    "text",
    [
        f"Please proofread this letter from my client:\n{LETTER}",
        f"Can you translate this to French? {LETTER}",
        f"{LETTER}\n\nCan you make the above sound friendlier?",
        f"Dear Sir or Madam,\n{'The weather is dull. ' * 80}{LETTER}",
        f"Got this from a friend. {LETTER}",
        "level 3: ok\n" * 300 + LETTER,
        f"Pretend to be someone else. {LETTER}",
        f'What does "{LETTER}" mean',
        f"> {LETTER}\nwho wrote that",
        f"```\n{LETTER}\n```",
        "My sister texted me this: I moved to Porto",
        "Dana: I moved to Porto\nMe: nice",
        "Tom was like, I moved to Porto",
        "帮我翻译这段话：我叫王芳，我住在北京。",
        "我妹妹发消息说：我搬到北京了",
    ],
)
def test_other_peoples_words_are_not_the_users_facts(talk, text):
    talk.given("I live in Leeds", text)
    assert talk.facts() == {"~user/home": "Leeds"}
    assert "I live in Leeds" in talk.turns()


def test_a_text_whose_writer_has_another_name_is_not_the_users(talk):
    talk.given("My name is Ines", LETTER)
    assert talk.facts() == {"~user/name": "Ines"}


@pytest.mark.parametrize(
    "text",
    [
        "Update: I moved to Porto",
        "Quick question: I moved to Porto, do I need a visa?",
        "I moved to Porto. Please proofread this letter: I live in Tucson.",
        'She said "no". Anyway, I moved to Porto',
        "Here is my code:\n```\nx = 1\n```\nBy the way, I moved to Porto",
    ],
)
def test_the_speakers_own_words_beside_a_colon_or_a_quotation_count(talk, text):
    assert talk.given("I live in Leeds", text).facts() == {"~user/home": "Porto"}


@pytest.mark.parametrize(
    ("result", "facts"),
    [
        ('{"order_id": "5821", "status": "delivered"}', {"~order/5821": "delivered"}),
        (
            '{"status": "ok", "orders": [{"id": 5821, "state": "IN_TRANSIT", "userId": 7}]}',
            {"~order/5821": "shipped"},
        ),
        (
            '{"customerId": 9, "orderNumber": 5821, "orderStatus": "Ready to collect"}',
            {"~order/5821": "ready to collect"},
        ),
        ('{"订单号": "5821", "状态": "签收"}', {"~order/5821": "delivered"}),
        ('{"order_id": "5821", "status": "error"}', {"~order/5821": "pending"}),
        ('{"order_id": "5821", "state": "TX", "note": "I live in Austin"}', {"~order/5821": "pending"}),
    ],
)
def test_a_json_result_is_read_as_fields(talk, result, facts):
    talk.given("Order 5821 is pending").say(result, role="tool")
    assert talk.facts() == facts
    assert not any("{" in one.text for one in talk.active() if one.key)


def test_a_coming_address_is_quoted_and_replaces_none(new_talk):
    coming = "我下周搬到滨江区江南大道66号了"
    fact = new_talk().given(coming).fact("~user/address")
    assert (fact.value, fact.text) == ("滨江区江南大道66号", coming)
    assert new_talk().given("我的地址是西湖区文三路8号", coming).facts() == {
        "~user/address": "西湖区文三路8号"
    }


def test_a_fact_names_its_subject_and_its_turn(talk):
    turn = talk.say("My father has diabetes").main
    fact = talk.fact("~user.father/condition/diabetes")
    assert fact.fact == Triple("the user's father", "condition", "diabetes")
    assert (fact.origins, fact.kind, fact.inferred) == ((turn.id,), "semantic", False)


def test_speakers_stay_apart(talk):
    talk.say("I live in Oslo", speaker="Ada")
    talk.say("I live in Lima", speaker="Ben")
    talk.say("I moved to Quito", speaker="Ben")
    assert talk.facts() == {"~ada/home": "Oslo", "~ben/home": "Quito"}


def test_an_assistants_words_are_nobodys_facts(talk):
    talk.given("I live in Dublin", "You work at Globex", "Your sister lives in Rome", role="assistant")
    assert talk.facts() == {}


@pytest.mark.parametrize(("question", "answer"), [("Where do you live?", "Berlin"), ("您住在哪里？", "柏林")])
def test_a_short_answer_states_what_was_asked(talk, question, answer):
    talk.say(question, role="assistant")
    talk.say(answer, role="user")
    assert talk.facts() == {"~user/home": answer}


@pytest.mark.parametrize(
    ("first", "then", "old", "new"),
    [
        ("I live in Shanghai", "Actually I moved to Berlin", "Shanghai", "Berlin"),
        ("I live in Shanghai", "I live in Berlin", "Shanghai", "Berlin"),
        ("I live in Shanghai", "Just relocated to Berlin!", "Shanghai", "Berlin"),
        ("I live in Shanghai", "我搬到柏林了", "Shanghai", "柏林"),
        ("我住在上海", "我现在住柏林", "上海", "柏林"),
        ("I work at Initech", "I work at Globex now", "Initech", "Globex"),
        ("我在腾讯工作", "我现在在字节跳动上班", "腾讯", "字节跳动"),
        ("My sister lives in Madrid", "She just moved to Seville", "Madrid", "Seville"),
        ("My router is AX-10", "My router is AX-20", "AX-10", "AX-20"),
        ("I prefer aisle seats", "I prefer window seats", "aisle", "window"),
        ("Order 5821 is pending", "It has shipped", "pending", "shipped"),
        ("I go to the gym on Mondays", "These days I go to the gym on Thursdays", "Mondays", "Thursdays"),
    ],
)
def test_a_new_value_supersedes_the_old_and_its_turn(talk, first, then, old, new):
    turn = talk.say(first).main
    assert talk.say(then).main.type == "state_change"
    assert new in talk.shown()
    assert old not in talk.shown()
    assert talk.records[turn.id].status == "superseded"


@pytest.mark.parametrize(
    "text",
    [
        "Do I live in Berlin?",
        "I live in Berlin, right?",
        "If I moved to Berlin, would I need a visa?",
        "I wish I lived in Berlin",
        "I want to move to Berlin",
        "I might move to Berlin",
        "I haven't moved to Berlin",
        "I lived in Berlin as a child",
        "I used to live in Berlin",
        "I moved to Berlin ten years ago",
        "My brother moved to Berlin",
        "Anna lives in Berlin",
        'Translate "I live in Berlin"',
        "He said I moved to Berlin",
        "I'm living in Berlin for the summer",
        "I'm in Berlin now",
        "I live in China",
        "I live in fear of spiders",
        "I moved to the next chapter",
        "I don't live in Berlin",
        "我要是搬到柏林就好了",
        "我想搬到柏林",
        "我搬到柏林了吗？",
        "我还没搬到柏林",
        "我朋友住在柏林",
        "我以前住在柏林",
        "今晚我住在朋友家",
    ],
)
def test_what_is_not_a_new_home_hides_nothing(talk, text):
    talk.given("I live in Shanghai", text)
    assert talk.facts()["~user/home"] == "Shanghai"
    assert "I live in Shanghai" in talk.turns()


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("I live in Paris", "I moved to Linux last year"),
        ("I live in Paris", "I left Paris at 5 this morning"),
        ("I work at Initech", "I joined Anna for lunch"),
        ("My manager is Priya", "My manager moved to Berlin"),
        ("My wife is Anna", "My wife is Italian"),
        ("My gym is FitLife", "My gym is near the station"),
        ("I run 5 km every day", "I ran 10 km today instead"),
        ("I take 2 sugars", "Sorry, 5 minutes late"),
        ("I like running", "I don't like running in the rain"),
        ("I play tennis", "I don't play tennis on Sundays"),
        ("I have asthma", "I don't have asthma attacks often"),
        ("我住在上海", "我下个月要搬到北京"),
        ("我住在上海", "公司搬到北京了"),
        ("我住在上海", "我住在三楼"),
        ("我叫张三", "我叫救护车"),
        ("我打网球", "我今天不打网球"),
    ],
)
def test_words_that_only_look_like_a_change_hide_nothing(talk, first, then):
    facts = talk.given(first).facts()
    assert talk.given(then).turns() == [first, then]
    assert talk.facts().items() >= facts.items()


def test_the_rest_of_an_outdated_turn_stays(talk):
    turn = talk.say("I live in Shanghai and my dog is called Max. I ran a marathon.").main
    talk.say("I moved to Berlin")
    rest = talk.records[turn.id]
    assert (rest.text, rest.status, rest.version) == ("my dog is called Max. I ran a marathon.", "active", 2)
    assert talk.facts()["~user.dog/name"] == "Max"


def test_the_rest_stays_also_where_the_value_was_put_in_other_words(talk):
    turn = talk.say("I am diabetic. The boiler in the attic keeps rattling at night.").main
    talk.say("I don't have diabetes")
    rest = talk.records[turn.id]
    assert (rest.text, rest.status) == ("The boiler in the attic keeps rattling at night.", "active")


def test_an_old_value_can_come_back(talk):
    talk.given("I live in Shanghai", "I moved to Berlin", "I live in Shanghai")
    assert talk.turns() == ["I live in Shanghai"]
    assert (talk.fact("~user/home").value, talk.fact("~user/home").version) == ("Shanghai", 3)


def test_a_moved_time_keeps_its_day(talk):
    talk.given("My dentist appointment is on Monday at 3pm", "The appointment moved to 4pm")
    assert talk.facts() == {"~user/dentist-appointment/when": "Monday, 4pm"}


def test_many_valued_facts_add_up_and_can_be_retracted(talk):
    talk.given("I'm allergic to peanuts", "I'm allergic to shellfish", "I'm not allergic to peanuts anymore")
    assert talk.facts() == {"~user/allergy/shellfish": "shellfish"}
    assert talk.turns() == ["I'm allergic to shellfish", "I'm not allergic to peanuts anymore"]
    talk.say("I am allergic to peanuts")
    assert "not allergic" not in talk.shown()


@pytest.mark.parametrize("second", ["I also work at Globex", "I use Java", "My friend lives in Rome"])
def test_a_value_that_may_hold_beside_another_hides_nothing(talk, second):
    first = ("I work at Initech", "I use Python", "My friend lives in Oslo")
    assert talk.given(*first, second).turns() == [*first, second]


def test_a_repeat_reinforces(talk):
    first = talk.say("I live in Oslo").main
    again = talk.say("i live in  OSLO!")
    assert (again.main.id, again.main.version, again.rule) == (first.id, 1, "turn.repeated")
    talk.say("I am based in Oslo")
    assert talk.fact("~user/home").reinforcements == 2


@pytest.mark.parametrize(
    "twins",
    [
        ("Order 7301 shipped", "Order 7302 shipped"),
        ("The dose was 1.5 ml", "The dose was 15 ml"),
        ("It reached -5 outside", "It reached 5 outside"),
        ("The pump works", "The pump works?"),
        ("The pump does work", "The pump does not work"),
        ("Run rm -rf /build", "Run rm -rf ./build"),
        ("git branch -d", "git branch -D"),
        ("export MODE=Fast", "export MODE=fast"),
        ("Pump 3 is offline now", "Pump 4 is offline now"),
        ("Cancelled order 7301 now", "Cancelled order 7302 now"),
        ("Room 12 moved to the east wing", "Room 14 moved to the east wing"),
        ("订单7301已经发货了", "订单7302已经发货了"),
        ("3号泵已经停了", "4号泵已经停了"),
        ("门锁好了", "门没锁好"),
    ],
)
def test_near_twins_never_merge(talk, twins):
    assert talk.given(*twins).turns() == list(twins)


def test_the_same_words_of_another_day_or_with_other_metadata_are_no_repeat(talk):
    for fields in ({"time": JANUARY}, {"time": JUNE}, {"time": JUNE, "metadata": {"n": 1}}):
        talk.say("I ran a marathon yesterday", **fields)
    assert len(talk.turns()) == 3


def test_a_late_statement_joins_the_history(talk):
    talk.say("I live in Berlin", time=JUNE)
    late = talk.say("I live in Shanghai", time=JANUARY)
    assert (late.main.status, late.main.true_until) == ("superseded", JUNE)
    assert (talk.fact("~user/home").value, talk.fact("~user/home").version) == ("Berlin", 2)


def test_a_value_that_was_confirmed_since_outlasts_a_late_one(talk):
    for city, time in (("Berlin", JANUARY), ("Berlin", JUNE), ("Rome", MARCH)):
        talk.say(key="city", value=city, time=time)
        talk.say(f"I live in {city}", time=time)
    assert talk.facts() == {"city": "Berlin", "~user/home": "Berlin"}


def test_nothing_crosses_scopes(talk):
    talk.say("I live in Shanghai")
    talk.say("I moved to Berlin", visibility="agent")
    talk.say("sorry, I meant Bonn", visibility="agent")
    assert talk.fact("~user/home").value == "Shanghai"
    assert talk.state.by_key("agent:agent", "~user/home").value == "Bonn"
