"""Calendar arithmetic for time phrases. A span is a pair of dates, of which the second is outside it."""

from datetime import date, timedelta
from typing import Literal

Span = tuple[date, date]
Unit = Literal["day", "weekend", "week", "month", "quarter", "year"]


def day(on: date) -> Span:
    return on, on + timedelta(1)


def months(year: int, month: int, count: int = 1) -> Span:
    """`month` may lie outside 1 to 12; it carries into the year."""
    first = year * 12 + month - 1
    after = first + count
    return date(first // 12, first % 12 + 1, 1), date(after // 12, after % 12 + 1, 1)


def shifted(today: date, unit: Unit, by: int) -> Span:
    """The calendar unit that lies `by` units from today's. Weeks start on Monday."""
    if unit == "day":
        return day(today + timedelta(by))
    if unit in ("week", "weekend"):
        monday = today + timedelta(7 * by - today.weekday())
        return monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(7)
    if unit == "month":
        return months(today.year, today.month + by)
    if unit == "quarter":
        return months(today.year, (today.month - 1) // 3 * 3 + 1 + 3 * by, 3)
    return months(today.year + by, 1, 12)


def between(today: date, unit: Unit, low: int, high: int) -> Span:
    return shifted(today, unit, min(low, high))[0], shifted(today, unit, max(low, high))[1]


def running(today: date, unit: Unit, count: int) -> Span:
    """The last (negative) or next `count` units, today included."""
    days = {"day": 1, "weekend": 7, "week": 7, "month": 31, "quarter": 92, "year": 366}[unit] * count
    return today + timedelta(min(days, 0)), today + timedelta(max(days, 0) + 1)


def weekday_near(today: date, weekday: int, *, ahead: bool, strictly: bool = False) -> Span:
    distance = (weekday - today.weekday() if ahead else today.weekday() - weekday) % 7
    distance = distance or (7 if strictly else 0)
    return day(today + timedelta(distance if ahead else -distance))


def weekday_in_week(today: date, weekday: int, weeks: int) -> Span:
    return day(today + timedelta(7 * weeks + weekday - today.weekday()))


def day_near(today: date, month: int, number: int, *, ahead: bool) -> Span:
    """A date with no year: the next such day if the text looks ahead, otherwise the latest."""
    for step in range(9):  # the 29th of February may be eight years off
        year = today.year + (step if ahead else -step)
        try:
            found = date(year, month, number)
        except ValueError:
            continue
        # With no sign of tense, a day in the coming weeks is likelier than one eleven months ago.
        if found >= today if ahead else found <= today + timedelta(31):
            return day(found)
    raise ValueError("no such day")


def months_near(today: date, month: int, count: int = 1, *, ahead: bool, strictly: bool = False) -> Span:
    """A month or a season with no year. `strictly` skips the one that holds today."""
    spans = [months(today.year + step, month, count) for step in range(-2, 3)]
    if ahead:
        return next(span for span in spans if span[0 if strictly else 1] > today)
    return next(span for span in reversed(spans) if span[1 if strictly else 0] <= today)
