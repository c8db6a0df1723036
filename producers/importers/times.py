"""Reads a time however it is spelled, and refuses one that could mean two things."""

import re
import unicodedata
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

from dateutil import parser

from mnemolog.producers.importers.names import WORDS
from mnemolog.producers.importers.rows import DateOrder, Unreadable

_TIMES = WORDS["times"]
_UNKNOWN = "is not a date and time such as 2026-03-01T09:00:00+08:00"
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001

_HALF_DAY = re.compile(f"({'|'.join(_TIMES['am'] + _TIMES['pm'])}) ?(\\d\\d?)((?::\\d\\d?)*)")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
# What dateutil does not read, or misreads: it takes GMT+8 for eight hours behind.
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\(.*\)|(?:星期|周)[一二三四五六日天]|(?:utc|gmt) ?(?=[-+])", " "),
        (r"(\d{4}) ?年 ?(\d+) ?月 ?(\d+) ?[日号]?", r"\1-\2-\3 "),
        (r"(\d)[时点](?!\d)", r"\1:00"),
        (r"[时点]|分(?=\d)", ":"),
        (r"[分秒]", ""),
        (r"([ap])\.m\.?", r"\1m"),
        (r"\b(?:utc|gmt)\b", "UTC"),
    )
]
# dateutil takes what a text leaves out from a default, so two of them show whether anything was left out.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001


def read_time(given: object, order: DateOrder | None) -> datetime:
    """The result has no zone if none was given."""
    if isinstance(given, bool) or not isinstance(given, str | int | float) or len(str(given)) > 100:
        raise Unreadable(_UNKNOWN)
    text = " ".join(unicodedata.normalize("NFKC", str(given)).split())
    try:
        if re.fullmatch(r"\d+(?:[.,]\d+)?", text):
            return _from_number(text.replace(",", "."))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return _spelled(text, order)
    except Unreadable:
        raise
    except (ValueError, ArithmeticError, OSError):
        raise Unreadable(_UNKNOWN) from None


def in_zone(moment: datetime, zone: str | None) -> datetime:
    """Give a wall-clock time its offset."""
    if zone is None:
        raise Unreadable("has no time zone: add an offset, or pass --timezone")
    try:
        placed = moment.replace(tzinfo=ZoneInfo(zone))
    except (KeyError, ValueError, OSError, TypeError):
        raise Unreadable("has a timezone that is not an IANA zone such as Asia/Shanghai") from None
    if placed.utcoffset() != placed.replace(fold=1).utcoffset():
        raise Unreadable("falls in the hour that a change of the clocks repeats or skips: add an offset")
    return placed


def _from_number(text: str) -> datetime:
    digits, number = len(text.partition(".")[0]), float(text)
    if text.isdigit() and digits in (8, 14) and text.startswith(("19", "20")):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if 20_000 <= number < 80_000:
        return _SPREADSHEET_DAY_ZERO + timedelta(seconds=round(number * 86_400))
    # Since 1970, in seconds or their thousandths, millionths or billionths.
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 <= number / per_second < 10**10:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise Unreadable(_UNKNOWN)


def _spelled(text: str, order: DateOrder | None) -> datetime:
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _HALF_DAY.sub(_on_the_24_hour_clock, text)
    text = _DAY_AND_MONTH.sub(lambda found: _year_first(found, order), text, count=1)
    year_first = re.search(r"\d{4}[-/. ] ?\d\d?[-/. ]", text) is not None
    zone = partial(_zone, text)
    one = parser.parse(text, default=_DEFAULTS[0], tzinfos=zone)
    other = parser.parse(text, default=_DEFAULTS[1], tzinfos=zone, dayfirst=not year_first)
    if one != other:
        raise Unreadable(f"{_UNKNOWN}; it lacks a part, or could be day first or month first")
    return one


def _zone(text: str, name: str | None, offset: int | None) -> tzinfo | None:
    if name not in (None, "UTC", "GMT", "z") and (offset is None or re.search(rf"{name} ?[-+]", text)):
        raise Unreadable(f"{_UNKNOWN}; a zone's letters, such as CST, can mean several offsets")
    return None if offset is None else timezone(timedelta(seconds=offset))


def _on_the_24_hour_clock(found: re.Match[str]) -> str:
    half, hour = found[1], int(found[2])
    if hour <= 12:
        if half in _TIMES["evening"] and hour % 12 < 5:
            raise Unreadable("is after midnight, and could be on either day: use the 24-hour clock")
        hour = hour % 12 + (12 if half in _TIMES["pm"] else 0)
    return f" {hour}{found[3] or ':00'}"


def _year_first(found: re.Match[str], order: DateOrder | None) -> str:
    """dateutil would guess the order of the day and the month, and overrule one that was given."""
    first, second, year = int(found[1]), int(found[3]), int(found[4])
    if len(found[4]) == 2:
        if order is None:
            raise Unreadable("has a short year: write it in full or, if it comes last, pass --date-order")
        year += 2000 if year < 69 else 1900
    if order is None:
        # Nobody who writes dates with points puts the month first.
        if first > 12 or first == second or (second <= 12 and found[2] == "."):
            order = "dmy"
        elif second <= 12:
            raise Unreadable("could be day first or month first: pass --date-order dmy or --date-order mdy")
    return (date(year, second, first) if order == "dmy" else date(year, first, second)).isoformat()
