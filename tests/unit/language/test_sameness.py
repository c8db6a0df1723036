import pytest

from mnemolog.language.sameness import conflict, says_the_same, states

SAME = [
    ("I really like oolong tea", "I love oolong tea!"),
    ("The office wifi is slow", "The wifi in the office is slow"),
    ("Alice enjoys hiking on weekends", "Alice likes to go hiking at the weekend"),
    ("Customer wants invoices by email", "The customer wants to get invoices via e-mail"),
    ("I don't eat meat", "The user never eats meat"),
    ("I have two cats", "I own 2 cats"),
    ("On Mondays I swim", "I swim on Mondays"),
    ("My favourite colour is blue", "The user's favorite color is blue"),
    ("我喜欢喝乌龙茶", "我很喜欢乌龙茶"),
    ("用户每周三打羽毛球", "用户每个星期三都打羽毛球"),
]
DIFFERENT = [
    ("Order 7301 shipped", "Order 7302 shipped"),
    ("The router is the AX-10", "The router is the AX-20"),
    ("The freezer is at -5", "The freezer is at 5"),
    ("It costs $40", "It costs €40"),
    ("Take 1.5 mg", "Take 15 mg"),
    ("3 cats and 2 dogs", "2 cats and 3 dogs"),
    ("I am allergic to nuts", "I am allergic to pine nuts"),
    ("I am allergic to peanuts", "I am allergic to walnuts"),
    ("Alice owes Bob money", "Bob owes Alice money"),
    ("I owe Bob", "Bob owes me"),
    ("I prefer tea to coffee", "I prefer coffee to tea"),
    ("I like milk chocolate", "I like chocolate milk"),
    ("I like tea", "My sister likes tea"),
    ("I work at Initech", "I worked at Initech"),
    ("I have a doctor", "I am a doctor"),
    ("The flight is to Paris", "The flight is from Paris"),
    ("Take it before meals", "Take it after meals"),
    ("I like tea but not coffee", "I like coffee but not tea"),
    ("I eat fish and do not eat meat", "I do not eat fish and eat meat"),
    ("I know C", "I know C++"),
    ("我喜欢喝绿茶", "我喜欢喝红茶"),
    ("张三欠李四钱", "李四欠张三钱"),
    ("我有两个孩子", "我有三个孩子"),
    ("我吃辣", "我不吃辣"),
    ("!!!", "???"),
]


@pytest.mark.parametrize(("one", "other"), SAME)
def test_paraphrases_say_the_same(one, other):
    assert says_the_same(one, other) and says_the_same(other, one)
    assert conflict(one, other) is None


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_near_twins_do_not(one, other):
    assert not says_the_same(one, other) and not says_the_same(other, one)


@pytest.mark.parametrize(
    ("one", "other", "found"),
    [
        ("The user eats meat", "The user doesn't eat meat", "negation"),
        ("I like olives", "I hate olives", "negation"),
        ("我吃辣", "我不吃辣", "negation"),
        ("The door code is 1234", "The door code is 4321", "number"),
        ("我有两个孩子", "我有三个孩子", "number"),
        ("The alarm is on", "The alarm is off", "value"),
        ("My favourite colour is blue", "My favourite colour is green", "value"),
        ("The rent is $900", "The rent is $950", "number"),
        ("The standup is at 9", "The standup is at 10", "number"),
        ("Locker 1 is empty", "Locker 2 is empty", None),
        ("My locker 1 is empty", "My locker 2 is empty", None),
        ("There is a parcel in bay 3", "There is a parcel in bay 4", None),
        ("I have checked aisle three", "I have checked aisle four", None),
        ("1号柜是空的", "2号柜是空的", None),
        ("空着的是1号柜", "空着的是2号柜", None),
        ("Order 7301 shipped", "Order 7302 shipped", None),
        ("Shelf 7301 holds cables", "Shelf 7302 holds cables", None),
        ("Order 7301 shipped", "Order 7302 has not shipped", None),
        ("订单7301已发货", "订单7302已发货", None),
        ("The office is cold", "The office is large", None),
        ("I am allergic to peanuts", "I am allergic to walnuts", None),
        ("I might eat meat", "I might not eat meat", None),
    ],
)
def test_conflicts(one, other, found):
    assert conflict(one, other) == conflict(other, one) == found


@pytest.mark.parametrize(
    ("said", "stated"),
    [
        ("Yes, I am a vegetarian.", True),
        ("Long day. I'm vegetarian, and my sister eats anything.", True),
        ("Am I a vegetarian?", False),
        ("I am not a vegetarian", False),
        ("I wish I were a vegetarian", False),
        ("My sister is a vegetarian", False),
        ("Tom is a vegetarian", False),
        ("Find a vegetarian restaurant", False),
    ],
)
def test_what_counts_as_saying_it_too(said, stated):
    assert states(said, "I am a vegetarian", "vegetarian") == stated
