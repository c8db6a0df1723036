"""Fills a tenant's own typed fields in from a user's profile. No I/O."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from datetime import date
from fnmatch import fnmatchcase
from typing import Any

from mnemolog.perception.rules.persons import USER
from mnemolog.recall.profile import Entry
from mnemolog.schemas.profile import ProfileField

# A number, perhaps with a currency before it, and a multiplier or a plain unit after it.
_NUMBER = re.compile(
    r"[$€£¥]?(-?\d{1,3}(?:,\d{3})+|-?\d+)(\.\d+)? ?(k|万)?"
    r" ?(?:dollars|euros|pounds|usd|eur|yuan|rmb|kg|kilos|lbs?|cm|[元块岁]|美元|公斤)?",
    re.IGNORECASE,
)


def filled_fields(
    fields: Mapping[str, ProfileField], entries: Sequence[Entry]
) -> tuple[dict[str, Any], list[Entry]]:
    """Each field's value, and the entries that gave them."""
    newest = sorted(entries, key=lambda one: (one.time, one.record.number), reverse=True) if fields else []
    filled: dict[str, Any] = {}
    used: list[Entry] = []
    for name, field in fields.items():
        found = [one for one in newest if _matches(field, one)][: None if field.type == "list" else 1]
        values = [
            one.record.text if field.topic or one.record.value is None else one.record.value for one in found
        ]
        if field.type == "list":
            items = (item for value in values for item in (value if isinstance(value, list) else [value]))
            filled[name] = [chosen for item in items if (chosen := _chosen(field, item)) is not None]
        else:
            filled[name] = _typed(field, values[0]) if values else None
        used += found
    return filled, used


def _matches(field: ProfileField, entry: Entry) -> bool:
    if field.key is None:
        return entry.topic == field.topic and entry.about == USER
    pattern = field.key.replace("[", "[[]").replace("?", "[?]")
    return not entry.is_quotation and fnmatchcase(entry.record.key or "", pattern)


def _chosen(field: ProfileField, value: Any) -> Any:
    if not field.choices:
        return value
    return next((choice for choice in field.choices if choice.casefold() == str(value).casefold()), None)


def _typed(field: ProfileField, value: Any) -> Any:
    """None unless the value is plainly of the field's type."""
    if isinstance(value, dict | list):
        return None
    text = str(value).strip()
    if field.type == "string":
        return _chosen(field, text.lower() if isinstance(value, bool) else text)
    if field.type == "boolean":
        return {"true": True, "yes": True, "false": False, "no": False}.get(text.lower())
    if field.type == "date":
        return _date(text)
    if not (found := _NUMBER.fullmatch(text)):
        return None
    number = (
        float(found[1].replace(",", "") + (found[2] or ""))
        * {"": 1, "k": 1e3, "万": 1e4}[(found[3] or "").lower()]
    )
    if not math.isfinite(number) or (field.type == "integer" and not number.is_integer()):
        return None
    return int(number) if number.is_integer() else number


def _date(text: str) -> str | None:
    """Only a date with its year, and with a month that cannot be taken for the day."""
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b| of\b|[,日号]|T\d.*", "", text)
    for layout in ("%Y-%m-%d", "%Y/%m/%d", "%Y年%m月%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"):
        try:
            return date(*time.strptime(text, layout)[:3]).isoformat()
        except ValueError:
            continue
    return None
