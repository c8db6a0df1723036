"""English time phrases, most exact first. The text is in lower case."""

import re
from collections.abc import Callable, Iterable
from datetime import date

from mnemolog.language.time_phrases import spans
from mnemolog.language.time_phrases.spans import Span, Unit

Resolver = Callable[[re.Match[str], date], Span]

_MONTH_NAMES = "january february march april may june july august september october november december"
_DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_NUMBER_NAMES = "one two three four five six seven eight nine ten eleven twelve"
MONTHS = {name[:cut]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for cut in (3, None)} | {"sept": 9}
WEEKDAYS = {name: n for n, name in enumerate(_DAY_NAMES.split())}
SHORT_WEEKDAYS = {
    "mon": 0,
    "tue": 1,
    "tues": 1,
    "wed": 2,
    "thu": 3,
    "thur": 3,
    "thurs": 3,
    "fri": 4,
    "sat": 5,
}
NUMBERS = {name: n for n, name in enumerate(_NUMBER_NAMES.split(), 1)}
NUMBERS |= {"a": 1, "an": 1, "fifteen": 15, "twenty": 20, "thirty": 30}
VAGUE = {"couple": (2, 3), "few": (2, 5), "several": (3, 7), "some": (2, 7)}
SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}  # northern
UNITS: dict[str, Unit] = {
    "day": "day",
    "night": "day",
    "weekend": "weekend",
    "week": "week",
    "month": "month",
    "quarter": "quarter",
    "year": "year",
}
DIRECTIONS = {"last": -1, "past": -1, "previous": -1, "this": 0, "next": 1, "coming": 1}
NAMED_DAYS = {"yesterday": -1, "today": 0, "tonight": 0, "tomorrow": 1}
PARTS_OF_DAY = ("morning", "afternoon", "evening")

_LOOKS_AHEAD = re.compile(
    r"\b(?:will|won't|gonna|going to|plan(?:s|ning)?|remind|upcoming|due|scheduled|booked|until|deadline"
    r"|appointment|see you|i'm \w{2,12}ing|(?:i|we) have an?|by (?:\w{3,6}day|the))\b|'ll\b"
)


def _any(*tables: Iterable[str]) -> str:
    names = [name for table in tables for name in table]
    return "(" + "|".join(sorted(names, key=len, reverse=True)) + r")\b"


_MONTH, _UNIT, _SEASON, _DIRECTION = _any(MONTHS), _any(UNITS)[:-2], _any(SEASONS), _any(DIRECTIONS)
_COUNT = rf"(?:a )?(\d{{1,3}}|{_any(NUMBERS, VAGUE)[1:-3]})(?: of)?"
_NTH = r"(\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"((?:19|20)\d\d)\b"


def _ahead(found: re.Match[str]) -> bool:
    return _LOOKS_AHEAD.search(found.string, max(found.start() - 120, 0), found.end() + 60) is not None


def _dated(found: re.Match[str], today: date, month: str, number: str, year: str | None) -> Span:
    if year is None:
        return spans.day_near(today, MONTHS[month], int(number), ahead=_ahead(found))
    if not year.isdigit():
        return spans.day(date(today.year + DIRECTIONS[year.split()[0]], MONTHS[month], int(number)))
    return spans.day(date(int(year), MONTHS[month], int(number)))


def _numeric(found: re.Match[str], today: date) -> Span:
    """Dots put the day first, slashes the month, unless the numbers allow only the other order."""
    first, second = int(found[1]), int(found[3])
    day_first = first > 12 or (found[2] == "." and second <= 12)
    month, number = (second, first) if day_first else (first, second)
    return spans.day(date(int(found[4]), month, number))


def _counted(count: str) -> tuple[int, int]:
    if count in VAGUE:
        return VAGUE[count]
    exact = NUMBERS.get(count) or int(count)
    return exact, exact


def _away(sign: int) -> Resolver:
    def resolve(found: re.Match[str], today: date) -> Span:
        low, high = _counted(found[1])
        return spans.between(today, UNITS[found[2]], sign * low, sign * high)

    return resolve


def _weekday(found: re.Match[str], today: date) -> Span:
    weekday, direction = (WEEKDAYS | SHORT_WEEKDAYS)[found[2]], DIRECTIONS[found[1]]
    if direction == 0:
        ahead = _ahead(found)
        return spans.weekday_near(today, weekday, ahead=True) if ahead else _in_week(today, found[2], "this")
    return spans.weekday_near(today, weekday, ahead=direction > 0, strictly=True)


def _in_week(today: date, weekday: str, direction: str) -> Span:
    return spans.weekday_in_week(today, (WEEKDAYS | SHORT_WEEKDAYS)[weekday], DIRECTIONS[direction])


def _named_months(found: re.Match[str], today: date) -> Span:
    month, count = (SEASONS[found[2]], 3) if found[2] in SEASONS else (MONTHS[found[2]], 1)
    if found[1] == "this" and count == 1:
        return spans.months(today.year, month)
    if found[1] == "this":
        latest = spans.months_near(today, month, count, ahead=False)
        return spans.months_near(today, month, count, ahead=(today - latest[1]).days > 120)
    direction = DIRECTIONS.get(found[1])
    ahead = _ahead(found) if direction is None else direction > 0
    return spans.months_near(today, month, count, ahead=ahead, strictly=direction is not None)


_OPTIONAL_YEAR = r"(?:,? ?(?:of )?((?:19|20)\d\d|(?:last|this|next) year)\b)?"
_DIGITS = ("0",)  # stands for any digit

# The words of which one must be in the text, the pattern, and what it means.
PHRASES: list[tuple[Iterable[str], str, Resolver]] = [
    (
        _DIGITS,
        rf"(?<![\w/.-]){_YEAR}([-/.])(\d\d?)\2(\d\d?)(?![\d-])",
        lambda m, _: spans.day(date(int(m[1]), int(m[3]), int(m[4]))),
    ),
    (_DIGITS, rf"(?<![\w/.-])(\d\d?)([/.])(\d\d?)\2{_YEAR}", _numeric),
    (
        MONTHS,
        rf"\b{_NTH} (?:of )?{_MONTH}(?! (?:be|have|not)\b){_OPTIONAL_YEAR}",
        lambda m, today: _dated(m, today, m[2], m[1], m[3]),
    ),
    (
        MONTHS,
        rf"\b{_MONTH}\.? (?:the )?{_NTH}{_OPTIONAL_YEAR}",
        lambda m, today: _dated(m, today, m[1], m[2], m[3]),
    ),
    (MONTHS, rf"\b{_MONTH}\.?,? (?:of )?{_YEAR}", lambda m, _: spans.months(int(m[2]), MONTHS[m[1]])),
    (
        MONTHS,
        rf"\b{_MONTH},? (?:of )?{_DIRECTION} year\b",
        lambda m, today: spans.months(today.year + DIRECTIONS[m[2]], MONTHS[m[1]]),
    ),
    (SEASONS, rf"\b{_SEASON} (?:of )?{_YEAR}", lambda m, _: spans.months(int(m[2]), SEASONS[m[1]], 3)),
    (("yesterday",), r"\bday before yesterday", lambda _, today: spans.shifted(today, "day", -2)),
    (("tomorrow",), r"\bday after tomorrow", lambda _, today: spans.shifted(today, "day", 2)),
    (
        ("yesterday", "tomorrow"),
        r"\b(yesterday|tomorrow)\b",
        lambda m, today: spans.shifted(today, "day", NAMED_DAYS[m[1]]),
    ),
    (("ago", "back"), rf"\b{_COUNT} {_UNIT}s? (?:ago|back)\b", _away(-1)),
    (("now",), rf"\b{_COUNT} {_UNIT}s? from now\b", _away(1)),
    (
        WEEKDAYS,
        rf"\b{_any(WEEKDAYS)},? (?:of )?{_DIRECTION} week\b",
        lambda m, today: _in_week(today, m[1], m[2]),
    ),
    (
        WEEKDAYS,
        rf"\b{_DIRECTION} week,? (?:on )?{_any(WEEKDAYS)}",
        lambda m, today: _in_week(today, m[2], m[1]),
    ),
    (WEEKDAYS | SHORT_WEEKDAYS, rf"\b{_DIRECTION} {_any(WEEKDAYS, SHORT_WEEKDAYS)}", _weekday),
    (
        UNITS,
        rf"\bthe {_UNIT} (before last|after next)\b",
        lambda m, today: spans.shifted(today, UNITS[m[1]], -2 if m[2] == "before last" else 2),
    ),
    (
        ("last", "past", "next", "coming"),
        rf"\b(last|past|next|coming) {_COUNT} {_UNIT}s?\b",
        lambda m, today: spans.running(today, UNITS[m[3]], DIRECTIONS[m[1]] * _counted(m[2])[1]),
    ),
    (
        ("last", "past"),
        r"\b(?:the past|(?:in|over|for|during|within) the last) (week|month|year)\b(?! of)",
        lambda m, today: spans.running(today, UNITS[m[1]], -1),
    ),
    (
        UNITS,
        rf"(?<!the )(?<!my )\b{_DIRECTION} (?!day){_UNIT}\b(?! of\b)",
        lambda m, today: spans.shifted(today, UNITS[m[2]], DIRECTIONS[m[1]]),
    ),
    (
        MONTHS | SEASONS,
        rf"\b(last|past|next|coming|this(?! may| fall [a-z]+ing)) {_any(MONTHS, SEASONS)}",
        _named_months,
    ),
    (
        ("today", "tonight", *PARTS_OF_DAY),
        r"\b(?:today|tonight|this (?:morning|afternoon|evening))\b",
        lambda _, today: spans.day(today),
    ),
    (("other",), r"\bthe other (?:day|night)\b", lambda _, today: spans.between(today, "day", -7, -1)),
    (
        ("days", "weeks", "months", "years", "week", "month"),
        rf"\bin {_COUNT} {_UNIT}s?\b",
        lambda m, today: _away(1)(m, today) if _ahead(m) else _no_period(),
    ),
    (
        WEEKDAYS,
        rf"(?<!every )(?<!each )\b{_any(WEEKDAYS)}",
        lambda m, today: spans.weekday_near(today, WEEKDAYS[m[1]], ahead=_ahead(m)),
    ),
    (MONTHS, rf"\b(in|during|since|until|early|late|mid|of)[ -]{_MONTH}", _named_months),
    (
        _DIGITS,
        rf"\b(?:in|during|since|year|of|from|around|early|late) {_YEAR}(?![-/.]\d| (?:dollars|euros|words))",
        lambda m, _: spans.months(int(m[1]), 1, 12),
    ),
]


def _no_period() -> Span:
    """'I read it in two days' tells how long it took, and not when."""
    raise ValueError("a duration")
