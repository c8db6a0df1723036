"""Turns that look like a new fact or a correction, beside those that are one."""

import json

import pytest

KNOWN = {
    "en": ("i live in leeds", "i'm 34", "i'm married", "i'm allergic to peanuts", "order 5821 is pending"),
    "zh": ("我住在北京", "我今年30岁", "我叫王明", "我的手机号是13800138000", "订单12345待发货"),
}


@pytest.mark.parametrize(
    "text",
    [
        # Of someone else
        "tom quit and moved to paris",
        "fix the grammar\nmy name is Ahmed and i live in Cairo",
        "i have diabetes in my family",
        "i have a daughter, just turned 5",
        "Sarah: moved to york!",
        "[10:32] Sarah: I moved to York",
        "what should i answer\nhey its tom, i moved to york",
        "my mom moved. new address is 4 Elm St",
        "the clinic moved. new number is 512-555-0111",
        "update bobs contact. new email: b@y.com",
        "change the customer's details. new number is 512-555-0111",
        "example input\nmy name is Tom and i live in Rome",
        "x = 1\n# i live in Rome",
        "// my name is Bob",
        "诊所搬了，新电话是13900139000",
        "有个同事 住在上海",
        "给孩子买书，5岁",
        "我有个女儿，今年5岁",
        "我有个朋友，住在上海，是医生",
        "我订了餐厅，电话是01088886666",
        "张伟搬到上海了",
        "老王辞职了，搬到上海了",
        "我住在上海 这句话用英语怎么说",
        "我有糖尿病家族史",
        # Of another time, or of none
        "on holiday this week, living in paris",
        "i moved to paris for two weeks",
        "i moved to paris. just kidding",
        "i've lived in paris, rome and berlin",
        "just left leeds, be there in an hour",
        "living in paris is expensive",
        "im a vegetarian when i travel",
        "i live in paris in the game",
        "i live in paris in the game. it is fun",
        "in my new story i'm 45",
        "i'm a doctor in the school play",
        "i'm allergic to mondays",
        "在游戏里我住在上海",
        "小说里，我今年18岁",
        "出差三天，住在上海",
        "小时候，我住在南京",
        "我打算明年结婚，搬到上海",
        # Asked, or asked for
        "order 5821 shipped yet",
        "订单12345发货了没",
        "订单12345取消吧",
        "订单12345退款",
        "订单12345退款失败",
        # No value, or none beside the known one
        "i'm 20 and a half weeks pregnant",
        "im separated from my luggage",
        "i have a question about allergy",
        "i'm a doctor who fan",
        "I am a teacher at heart",
        "i'm allergic to peanuts and my son loves them",
        "i'm allergic to peanuts whats safe here",
        "我叫李雷过来",
    ],
)
def test_nothing_that_is_known_changes(talk, text):
    known = KNOWN["en" if text.isascii() else "zh"]
    facts = talk.given(*known).facts()
    assert len(facts) == len(known)
    assert talk.given(text).facts() == facts
    assert talk.turns() == [*known, text]


@pytest.mark.parametrize(
    ("texts", "value"),
    [
        (["quit my job and moved to paris"], "paris"),
        (["i've lived in paris for years"], "paris"),
        (["i live in York", "i live in New York"], "New York"),
        (["my phone got stolen, new number is 512-555-0111"], "512-555-0111"),
        (["my email is a@x.com", "our email is info@z.com"], "a@x.com"),
        (["my email is a@x.com", "new email b@y.com"], "b@y.com"),
        (["i live in paris and work in the film industry"], "paris"),
        (["i'm in the game industry and i live in paris"], "paris"),
        (["i'm allergic to bed bugs"], "bed bugs"),
        (["# About me\ni live in paris"], "paris"),
        (["i have a dog and live in paris"], "paris"),
        (["我是一个学生，住在上海"], "上海"),
        (["你是一个很好的助手，我住在北京"], "北京"),
        (["我今年30岁，住在上海"], "上海"),
        (["订单12345退款了"], "refunded"),
        (["i work at Johnson and Johnson"], "Johnson and Johnson"),
        (["my budget is 500 to 700 dollars"], "500 to 700 dollars"),
        (["我的预算是5000-8000元"], "5000-8000元"),
        (["my address is 4 Elm St, Ft. Worth, TX 76102"], "4 Elm St, Ft. Worth, TX 76102"),
        (["我的地址是北京市朝阳区建国路88号，3号楼502"], "北京市朝阳区建国路88号，3号楼502"),
    ],
)
def test_the_whole_value_is_taken(talk, texts, value):
    assert value in talk.given(*texts).facts().values()


@pytest.mark.parametrize(
    ("first", "reply", "later"),
    [
        ("i have 2 kids", "how many tickets do you want?", "actually 4"),
        ("i have 2 kids", "you need 4 eggs", "no 3"),
        ("我有两个孩子", "要几张票？", "哦 四个"),
        ("i like green tea", "what would you like to drink?", "actually coffee"),
        ("i'm allergic to peanuts", "ok. want me to book a table?", "forget that"),
        ("我妈住在北京", "北京很大", "我搬到上海了"),
        ("我的地址是北京市朝阳区建国路88号", "已经记下地址", "我搬到上海了"),
        ("我去北京旅游过", "那里很好玩", "搬到上海了"),
        ("my mom uses windows", "it is common", "i switched to linux"),
        ("i have 2 kids", "a busy home", "i upgraded to 16"),
        ("i was born on monday", "a fine day", "moved to friday"),
        ("我妈住在北京", "北京很大", "不对，我住在上海"),
        ("我老家是北京", "北京很大", "其实我住在上海"),
        ("my son is 5", "a lovely age", "actually i'm 30"),
        ("my son is 5", "a lovely age", "no, i have 2"),
        ("my wife's email is w@z.com", "it is on file", "i changed my email to b@y.com"),
        ("my rent is $900", "that is low", "i got a raise to $5000"),
        ("I have 2 cats", "good company", "typo in line 3"),
        ("I have 2 cats", "good company", "my mistake, 3 days"),
        ("我有两只猫", "猫很可爱", "说错了，三天"),
        ("the staging server uses port 3000", "it is up", "the prod server now uses port 4000"),
        ("my flight is at 3pm", "safe travels then", "my dentist moved to 4pm"),
        ("i paid $50 for shoes", "that is a fair price", "no its $20 for shipping"),
    ],
)
def test_a_turn_about_something_else_rewrites_nothing(talk, first, reply, later):
    assert first in talk.given(first).given(reply, role="assistant").given(later).turns()


def test_a_value_that_was_not_asked_for_still_corrects(talk):
    talk.given("my flight is on tuesday").given("what time?", role="assistant").given("sorry, wednesday")
    assert "my flight is on wednesday" in talk.turns()


def test_a_switch_changes_what_is_in_use(talk):
    assert "I use Emacs daily" in talk.given("I use Vim daily", "I switched to Emacs").turns()


@pytest.mark.parametrize(
    ("first", "between", "later"),
    [
        ("my sister lives in Leeds", "i met anna yesterday", "she lives in York"),
        ("我姐住在北京", "昨天见了个朋友", "她住在上海"),
        ("order 5821 is pending", "i ordered a pizza", "it has arrived"),
        ("订单12345待发货", "我的会议呢", "已取消"),
    ],
)
def test_a_pronoun_does_not_reach_past_a_newer_subject(talk, first, between, later):
    facts = talk.given(first).facts()
    assert talk.given(between, later, role="user").facts() == facts


@pytest.mark.parametrize(
    ("question", "answer", "facts"),
    [
        ("where do you work?", "Globex", {"~user/employer": "Globex"}),
        ("你叫什么名字？", "王明", {"~user/name": "王明"}),
        ("where do you work out?", "Planet Fitness", {}),
        ("how old are your kids?", "5", {}),
        ("what's your name?", "guess", {}),
        ("你叫什么外卖？", "黄焖鸡", {}),
    ],
)
def test_a_short_answer_is_a_fact_only_if_one_was_asked_for(talk, question, answer, facts):
    assert talk.given(question, role="assistant").given(answer, role="user").facts() == facts


def test_whoever_corrects_a_value_is_not_its_subject(talk):
    assert talk.given("我儿子5岁", "我说错了，6岁").facts() == {"~user.son/age": "6"}


SHIPPED, DELIVERED = ({"order_id": "5821", "status": status} for status in ("shipped", "delivered"))


@pytest.mark.parametrize(
    ("result", "status"),
    [
        (DELIVERED | {"history": [SHIPPED]}, "delivered"),
        ([DELIVERED, SHIPPED], "pending"),
        (SHIPPED | {"success": False}, "pending"),
        ({"error": "denied", "request": SHIPPED}, "pending"),
        ({"error": None, "success": True, "order": SHIPPED}, "shipped"),
    ],
)
def test_a_result_gives_only_the_present_status(talk, result, status):
    talk.given("order 5821 is pending").given(json.dumps(result), role="tool")
    assert talk.facts() == {"~order/5821": status}
