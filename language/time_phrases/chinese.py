"""Chinese time phrases, most exact first."""

import re
from datetime import date

from mnemolog.language.time_phrases import spans
from mnemolog.language.time_phrases.english import Resolver
from mnemolog.language.time_phrases.spans import Span, Unit

DIGITS = {char: n for n, char in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2, "兩": 2}
NAMED_DAYS = {
    "大前天": -3,
    "前天": -2,
    "前晚": -2,
    "昨": -1,
    "今": 0,
    "明": 1,
    "后天": 2,
    "後天": 2,
    "大后天": 3,
}
NAMED_YEARS = {"大前": -3, "前": -2, "去": -1, "今": 0, "明": 1, "后": 2}
DIRECTIONS = {"上上": -2, "上": -1, "这": 0, "這": 0, "本": 0, "下": 1, "下下": 2}
SEASONS = {"春": 3, "夏": 6, "秋": 9, "冬": 12}
UNITS: dict[str, Unit] = {"天": "day", "周末": "weekend", "週末": "weekend", "月": "month", "年": "year"}
UNITS |= {"周": "week", "週": "week", "星期": "week", "礼拜": "week", "禮拜": "week", "季度": "quarter"}

# Every phrase holds one of these.
SIGNS = re.compile("[天日号號月年周週期拜晚早季]")

_LOOKS_AHEAD = re.compile("要|将|会|打算|计划|准备|提醒|预约|预计|截止|之前|记得|别忘|改到|定在")
_NUMERAL = "零〇一二两兩三四五六七八九十"
_N = rf"(?<![\d{_NUMERAL}])(\d{{1,3}}|[{_NUMERAL}]{{1,3}})"
_NAMED_YEAR = "大前|(?<![以之提目年])前|(?<!过)去|今|明|(?<![以之然最])后"
_YEAR = rf"(?<!\d)((?:19|20)\d\d|[一二][九零〇][{_NUMERAL}]{{2}}|{_NAMED_YEAR}) ?年"
_DIRECTION = "(?<![早晚马网线加以一])(上上|下下|上|下|这|這|本)一?[个個]?"
_UNIT = "(" + "|".join(sorted(UNITS, key=len, reverse=True)) + ")"
_WEEKDAY = "(?:周|週|星期|礼拜|禮拜)([一二三四五六日天1-7])(?![次个])"


def _number(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if "十" in text:
        tens, _, ones = text.partition("十")
        return 10 * DIGITS.get(tens, 1) + DIGITS.get(ones, 0)
    return int("".join(str(DIGITS[char]) for char in text))


def _counted(text: str) -> tuple[int, int]:
    if text == "几":
        return 1, 7
    if len(text) == 2 and all(char in DIGITS for char in text):  # 两三天: two or three days
        return DIGITS[text[0]], DIGITS[text[1]]
    return _number(text), _number(text)


def _year(text: str, today: date) -> int:
    return today.year + NAMED_YEARS[text] if text in NAMED_YEARS else _number(text)


def _weekday(text: str) -> int:
    return 6 if text in "日天" else _number(text) - 1


def _ahead(found: re.Match[str]) -> bool:
    return _LOOKS_AHEAD.search(found.string, max(found.start() - 30, 0), found.end() + 20) is not None


def _in_year(found: re.Match[str], today: date) -> Span:
    year, month = _year(found[1], today), _number(found[2])
    first = date(year, month, _number(found[3] or "1"))
    return spans.day(first) if found[3] else spans.months(year, month)


def _away(found: re.Match[str], today: date) -> Span:
    sign = -1 if found[3] == "前" else 1
    low, high = _counted(found[1] or "几")
    return spans.between(today, UNITS[found[2]], sign * low, sign * high)


def _month(found: re.Match[str], today: date) -> Span:
    month = date(today.year, _number(found[1]), 1).month
    return spans.months_near(today, month, ahead=_ahead(found))


PHRASES: list[tuple[str, Resolver]] = [
    (rf"{_YEAR}的? ?{_N} ?月(?: ?{_N} ?[日号號])?", _in_year),
    (
        rf"{_N} ?月 ?{_N} ?[日号號]",
        lambda m, today: spans.day_near(today, _number(m[1]), _number(m[2]), ahead=_ahead(m)),
    ),
    (
        rf"{_DIRECTION}月的?{_N}[日号號]",
        lambda m, today: spans.day(
            spans.shifted(today, "month", DIRECTIONS[m[1]])[0].replace(day=_number(m[2]))
        ),
    ),
    (
        rf"{_DIRECTION}(?:周的?(?=周))?{_WEEKDAY}",
        lambda m, today: spans.weekday_in_week(today, _weekday(m[2]), DIRECTIONS[m[1]]),
    ),
    (
        "(大前天|大后天|(?<![以之目])前[天晚]|(?<![以之然最])[后後]天|昨(?=[天日晚])|(?<![说聪证发表])明(?=[天日早晚]))",
        lambda m, today: spans.shifted(today, "day", NAMED_DAYS[m[1]]),
    ),
    (rf"(?:{_N}|几) ?个?多?{_UNIT}多?[以之]?([前后])", _away),
    ("前[几两些]天", lambda _, today: spans.between(today, "day", -7, -1)),
    ("过[几两些]天", lambda _, today: spans.between(today, "day", 1, 7)),
    ("半年[以之]?前", lambda _, today: spans.between(today, "month", -7, -5)),
    (
        rf"(最近|近|过去|这|未来|接下来)的?(?:{_N}|几)个?{_UNIT}",
        lambda m, today: spans.running(
            today, UNITS[m[3]], (1 if m[1] in ("未来", "接下来") else -1) * _counted(m[2] or "几")[1]
        ),
    ),
    (
        rf"{_DIRECTION}(?!天|年){_UNIT}(?![亮球饼])",
        lambda m, today: spans.shifted(today, UNITS[m[2]], DIRECTIONS[m[1]]),
    ),
    (
        rf"{_YEAR}的?([春夏秋冬])[天季]",
        lambda m, today: spans.months(_year(m[1], today), SEASONS[m[2]], 3),
    ),
    (
        rf"{_YEAR}([上下])半年",
        lambda m, today: spans.months(_year(m[1], today), 1 if m[2] == "上" else 7, 6),
    ),
    ("(?<!如)今[天日早晚]", lambda _, today: spans.day(today)),
    (
        rf"(?<![每一两])(?<!每个){_WEEKDAY}",
        lambda m, today: spans.weekday_near(today, _weekday(m[1]), ahead=_ahead(m)),
    ),
    (rf"{_N}月(?![薪租])", _month),
    (rf"{_YEAR}(?! ?\d+ ?岁)", lambda m, today: spans.months(_year(m[1], today), 1, 12)),
]
