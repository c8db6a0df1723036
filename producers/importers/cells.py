"""Gives a table's cell, which is always text, the type that its column calls for."""

import json
import math
import re
import unicodedata
from typing import Any, Literal

from mnemolog.producers.importers.names import WORDS
from mnemolog.producers.importers.rows import Decimal, Unreadable

# `comma?` is a table whose delimiter leaves the comma free to be the decimal mark.
Mark = Decimal | Literal["comma?"] | None

_NUMBERS = ("urgency", "importance", "confidence", "ttl", "expected_version")
_LISTS = ("entities", "shared_with")
# In these, "NA" or "none" may be just what is meant.
_VERBATIM = ("id", "user_id", "session_id", "text", "key", "speaker", "intent")

_WHOLE = r"-?(?:0|[1-9]\d{0,17})"
_GROUPED = r"-?[1-9]\d{{0,2}}(?:[{0}'’\xa0\u202f]\d{{3}}){{1,5}}"
_POINT = re.compile(rf"{_WHOLE}(?:\.\d+)?(?:[eE][-+]\d{{1,3}})?", re.ASCII)
_POINT_GROUPED = re.compile(_GROUPED.format(",") + r"(?:\.\d+)?", re.ASCII)
_FULL_WIDTH = re.compile("[０-９]")
_LEDGER_MINUS = re.compile(r"^(?:\((\d[\d.,]*)\)|(\d[\d.,]*)-)$")
_COMMA = re.compile(rf"(?:{_WHOLE}|{_GROUPED.format('.')})(?:,\d+)?", re.ASCII)


def cell_value(field: str | None, cell: str, mark: Mark) -> Any:
    """`field` is None for a column that becomes metadata. None stands for an empty cell."""
    if field in _VERBATIM:
        return cell
    if field in ("value", None):
        if cell.casefold() in WORDS["values"]["failed"]:
            if field is None:
                return None
            raise Unreadable("value: is a spreadsheet's error, or not a finite number")
        try:
            return _any_json(cell, mark)
        except Unreadable as error:
            if field is None:
                return cell
            raise Unreadable(f"value: {error}") from None
    word = cell.casefold()
    if word in WORDS["values"]["blank"]:
        return None
    if field in _NUMBERS:
        share = cell.endswith("%") and field in ("importance", "confidence")
        try:
            number = _number(cell.removesuffix("%").strip() if share else cell, mark or "comma?")
        except Unreadable as error:
            raise Unreadable(f"{field}: {error}") from None
        if number is None:
            return cell
        return number / 100 if share else number
    if field == "retract":
        return (
            True if word in WORDS["values"]["true"] else False if word in WORDS["values"]["false"] else cell
        )
    if field in _LISTS and not cell.startswith("["):
        return [item.strip() for item in re.split("[,;|，、；]", cell) if item.strip()]
    return _any_json(cell, mark) if field in (*_LISTS, "metadata") else cell


def _any_json(cell: str, mark: Mark) -> Any:
    """Digits with a leading zero or a plus are an id or a telephone number, and stay text."""
    if cell.casefold() in ("true", "false", "null"):
        return json.loads(cell.casefold())
    if cell[0] in '[{"':
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            return cell
    number = _number(cell, mark)
    return cell if number is None else number


def _number(cell: str, mark: Mark) -> int | float | None:
    cell = unicodedata.normalize("NFKC", cell) if _FULL_WIDTH.search(cell) else cell
    cell = _LEDGER_MINUS.sub(r"-\1\2", cell.replace("\u2212", "-"))
    as_point = mark != "comma" and (_POINT.fullmatch(cell) or _POINT_GROUPED.fullmatch(cell))
    as_comma = mark != "point" and _COMMA.fullmatch(cell)
    if "," in cell and as_comma and mark != "comma" and (as_point or (mark is None and "." not in cell)):
        raise Unreadable("a comma may mark decimals or thousands: pass --decimal comma or --decimal point")
    if "." in cell and as_comma and as_point and mark == "comma?":
        raise Unreadable("a point may mark decimals or thousands: pass --decimal point or --decimal comma")
    if as_point:
        digits = re.sub(r"[^-+\d.eE]", "", cell)
    elif as_comma and ("," in cell or mark == "comma"):
        digits = re.sub(r"[^-\d,]", "", cell).replace(",", ".")
    else:
        return None
    number: int | float = int(digits) if digits.lstrip("-").isdigit() else float(digits)
    if not math.isfinite(number):
        return None
    # A data frame writes 12 as 12.0 if its column has gaps.
    return int(number) if number == int(number) and abs(number) < 2**53 else number
