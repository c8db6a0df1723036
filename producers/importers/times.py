"""Reads a time however it is spelled, and refuses one that could mean two things."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from mnemolog.producers.importers.names import WORDS
from mnemolog.producers.importers.rows import DateOrder, Unreadable

_TIMES = WORDS["times"]
_UNKNOWN = "is not a date and time such as 2026-03-01T09:00:00+08:00"
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001

_HALF = "|".join(map(re.escape, _TIMES["am"] + _TIMES["pm"]))
_CLOCK = re.compile(
    rf"(?:(?P<before>{_HALF}) ?)?(?<!\d)(?P<hour>\d\d?)"
    rf"(?:[:时点](?P<minute>\d\d?)分?(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?秒?)?"
    r"|[时点]|(?= ?[ap]\.?m))"
    rf"(?: ?(?P<after>{_HALF}))?"
    r"(?: ?(?P<utc>z|utc|gmt)\b)?(?: ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?!\d))?"
)
_FILLER = re.compile(
    r"\(.*\)|(?:星期|周)[一二三四五六日天]|(?<=\d)(?:st|nd|rd|th|t)\b|\b(?:at|on|of|utc|gmt)\b|"
    + "|".join(rf"\b(?:{day}|{day[:3]})\b" for day in _TIMES["weekdays"])
)
_MONTHS = {name[:size]: n for n, name in enumerate(_TIMES["months"], 1) for size in (3, 4, len(name))}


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
            return _spelled(text.lower(), order)
    except Unreadable:
        raise
    except (ValueError, OverflowError, OSError):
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
    clock = _CLOCK.search(text)
    rest = f"{text[: clock.start()]} {text[clock.end() :]}" if clock else text
    year, month, day = _date(_FILLER.sub(" ", rest), order)
    if clock is None:
        return datetime(year, month, day)  # noqa: DTZ001
    hour, minute, second = (int(clock[name] or 0) for name in ("hour", "minute", "second"))
    if (half := clock["before"] or clock["after"]) and hour <= 12:
        if half in _TIMES["evening"] and hour % 12 < 5:
            raise Unreadable("is after midnight, and could be on either day: use the 24-hour clock")
        hour = hour % 12 + (12 if half in _TIMES["pm"] else 0)
    zone: tzinfo | None = UTC if clock["utc"] else None
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
    return datetime(year, month, day, hour, minute, second, microsecond, zone)


def _date(text: str, order: DateOrder | None) -> tuple[int, int, int]:
    parts = re.findall(r"[^-/.,\s年月日号]+", text)
    words = [part for part in parts if not part.isdigit()]
    numbers = [part for part in parts if part.isdigit()]
    if len(parts) > 3 and any(word not in _MONTHS and len(word) <= 5 for word in words):
        raise Unreadable(f"{_UNKNOWN}; a zone's letters, such as CST, can mean several offsets")
    if len(parts) != 3 or len(words) > 1 or (words and words[0] not in _MONTHS):
        raise Unreadable(_UNKNOWN)
    if len(numbers[0]) == 4:
        return int(numbers[0]), _MONTHS[words[0]] if words else int(numbers[1]), int(numbers[-1])
    year = int(numbers[-1])
    if len(numbers[-1]) == 2 and (words or order):
        year += 2000 if year < 69 else 1900
    elif len(numbers[-1]) != 4:
        raise Unreadable("has a short year: write it in full or, if it comes last, pass --date-order")
    if words:
        return year, _MONTHS[words[0]], int(numbers[0])
    first, second = int(numbers[0]), int(numbers[1])
    if order is None:
        # Nobody who writes dates with points puts the month first.
        if first > 12 or first == second or (second <= 12 and "." in text):
            order = "dmy"
        elif second <= 12:
            raise Unreadable("could be day first or month first: pass --date-order dmy or --date-order mdy")
    return (year, second, first) if order == "dmy" else (year, first, second)
