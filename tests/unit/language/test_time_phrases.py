from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog.language.time_phrases import find_period

NOW = datetime(2024, 4, 24, 9, tzinfo=ZoneInfo("Asia/Shanghai"))  # a Wednesday

# The phrase, its first day, and its length in days.
CASES = """
I ran a marathon yesterday | 2024-04-23 | 1
the day before yesterday | 2024-04-22 | 1
Last night was fun | 2024-04-23 | 1
see you tomorrow | 2024-04-25 | 1
this morning | 2024-04-24 | 1
last week | 2024-04-15 | 7
this past weekend | 2024-04-20 | 2
two weekends ago | 2024-04-13 | 2
last Friday | 2024-04-19 | 1
last Wednesday | 2024-04-17 | 1
next Tues | 2024-04-30 | 1
Monday of last week | 2024-04-15 | 1
I saw her on Friday | 2024-04-19 | 1
Remind me on Friday | 2024-04-26 | 1
3 days ago | 2024-04-21 | 1
a couple of days ago | 2024-04-21 | 2
I'll be there in two days | 2024-04-26 | 1
in the last 7 days | 2024-04-17 | 8
last month | 2024-03-01 | 31
last summer | 2023-06-01 | 92
last year | 2023-01-01 | 365
What happened in May 2023? | 2023-05-01 | 31
on 8 May, 2023 | 2023-05-08 | 1
on May 8th, 2023 | 2023-05-08 | 1
the 3rd of March last year | 2023-03-03 | 1
in June | 2023-06-01 | 30
we plan it in June | 2024-06-01 | 30
on 2023-05-08T10:00 | 2023-05-08 | 1
25/12/2023 | 2023-12-25 | 1
in 2021 | 2021-01-01 | 365
昨天跑了马拉松 | 2024-04-23 | 1
大前天 | 2024-04-21 | 1
明晚见 | 2024-04-25 | 1
上周三 | 2024-04-17 | 1
下个星期天 | 2024-05-05 | 1
上周末 | 2024-04-20 | 2
上个月 | 2024-03-01 | 31
上个月15号 | 2024-03-15 | 1
三天前 | 2024-04-21 | 1
两年前 | 2022-01-01 | 365
去年十二月 | 2023-12-01 | 31
２０２３年５月８日 | 2023-05-08 | 1
二〇二三年五月 | 2023-05-01 | 31
提醒我周五交报告 | 2024-04-26 | 1
最近三天 | 2024-04-21 | 4
日期是2023-05-08 | 2023-05-08 | 1
"""


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_a_phrase_names_its_days(case):
    text, first, days = case.split(" | ")
    period = find_period(text, NOW)
    assert period.start.date() == date.fromisoformat(first)
    assert period.end - period.start == timedelta(int(days))
    assert period.start.utcoffset() == timedelta(hours=8)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "This may be right",
        "I read it in two days",
        "I swim every Monday",
        "Order 2023 has shipped",
        "2023-02-31",
        "the last day of school",
        "我每周三打羽毛球",
        "我学了三个月",
        "我今年30岁",
    ],
)
def test_other_text_names_none(text):
    assert find_period(text, NOW) is None


PIECES = "last |next |in |999 |0 |31 |feb |years |ago|week |十|两|〇|年|月|号|前|上|周|٣|2023|-|I'll "


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=6), st.sampled_from([1000, 2024, 9000]))
def test_any_text_gives_a_sound_period_or_none(pieces, year):
    period = find_period("".join(pieces), NOW.replace(year=year))
    assert period is None or period.start < period.end
