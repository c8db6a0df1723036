"""The built-in shapes: an event, a chat message or a conversation, under any of the usual names."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from mnemolog.producers.frameworks.content import has_unknown_parts, spoken_text, tool_results
from mnemolog.producers.importers.names import FIELDS, LISTS, PLUMBING, ROLES, WORDS, assign, folded
from mnemolog.producers.importers.rows import ReadOptions, Stream, UnknownShape, Unreadable
from mnemolog.producers.importers.times import in_zone, read_time
from mnemolog.schemas.fields import EventType, Kind, Source, Visibility

_IDS = ("id", "user_id", "session_id", "key", "speaker", "text")
_CHOICES = {
    field: {folded(choice): choice for choice in get_args(choices)}
    for field, choices in {
        "type": EventType,
        "kind": Kind,
        "source": Source,
        "visibility": Visibility,
    }.items()
}
_CHOICES["type"] |= dict.fromkeys(WORDS["chat"]["text_types"], "message")
_REPLIES = frozenset(map(folded, WORDS["chat"]["replies"]))
_DELETION_MARKS = frozenset(map(folded, WORDS["chat"]["deletion_marks"]))
# What a chat program writes in the place of a picture or a recording.
_PLACEHOLDER = re.compile(r"\s*(?:[\[<【][^\]>】]{0,30}[\]>】]\s*)?")


def split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields that an event has, under its names for them, and the others."""
    # A data frame's rows have NaN in their gaps. As a key's value it stays, to be refused.
    given = {name: found for name, found in given.items() if found == found or name == "value"}
    names = assign(list(given))
    fields = {field: given[name] for name, field in names.items()}
    others = {name: value for name, value in given.items() if name not in names}
    for field in _IDS:
        # A number would be refused, and a data frame writes 42 as 42.0 if its column has gaps.
        if isinstance(found := fields.get(field), int | float) and not isinstance(found, bool):
            fields[field] = str(found).removesuffix(".0")
    return {
        name: found for name, found in fields.items() if found not in (None, "") or name == "value"
    }, others


def role_of(word: object) -> str | None:
    return ROLES.get(folded(word)) if isinstance(word, str) else None


def has_content(given: dict[str, Any]) -> bool:
    """Whether an object is an event or a message, even an empty one."""
    names = set(map(folded, given))
    known = {FIELDS.get(name) for name in names} & {"text", "key"} or names & {"parts", *PLUMBING}
    return bool(known) or given.get("type") in WORDS["chat"]["silent_types"]


def is_deleted(given: dict[str, Any]) -> bool:
    """Whether the program that it comes from had deleted it, and only kept the row."""
    marks = [value for name, value in given.items() if folded(name) in _DELETION_MARKS and value == value]
    unset = ("", *WORDS["values"]["false"], *WORDS["values"]["blank"])
    marked = any(str(mark).casefold() not in unset for mark in marks) or given.get("state") == "deleted"
    return marked and "key" not in split(given)[0]


def lists_in(given: dict[str, Any]) -> list[str]:
    """The fields that hold rows. An event of its own may have a list of any name, as metadata."""
    names = [
        name for name, found in given.items() if isinstance(found, list | Stream) and folded(name) in LISTS
    ]
    streamed = [name for name, found in given.items() if isinstance(found, Stream)]
    if not streamed and (not names or {"text", "key"} & split(given)[0].keys()):
        return []
    for name, found in given.items():
        is_reply = folded(name) in _REPLIES and bool(found)
        if name not in names and name != "metadata" and (is_reply or _holds_messages(found)):
            raise UnknownShape("holds messages beside its list, which would be left out")
    return names


def _holds_messages(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict):
        fields = set(assign(list(value)).values())
        if "text" in fields and fields & {"role", "speaker"}:
            return True
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Stream) or (depth < 2 and any(_holds_messages(one, depth + 1) for one in inner))


def _is_placeholder(fields: dict[str, Any]) -> bool:
    kind, text = fields.get("type"), fields.get("text", "")
    is_media = isinstance(kind, str) and folded(kind) in WORDS["chat"]["media_types"] and "key" not in fields
    return is_media and isinstance(text, str) and bool(_PLACEHOLDER.fullmatch(text))


def events_of(
    given: dict[str, Any], inherited: dict[str, Any], options: ReadOptions
) -> Iterator[dict[str, Any]]:
    """Nothing for a message in which nothing is said; two if it also carries a tool's result."""
    if given.get("type") in WORDS["chat"]["silent_types"]:
        return
    if isinstance(inner := given.get("message"), dict):
        given = {name: value for name, value in given.items() if name != "message"} | inner
    fields, others = split(given)
    _name_the_role(fields)
    for field, choices in _CHOICES.items():
        if isinstance(word := fields.get(field), str):
            fields[field] = choices.get(folded(word), word)
    if _is_placeholder(fields):
        return
    # Other programs use these words for their own ends, such as the source "web" or the type "Comment".
    for field in ("source", "type", "kind"):
        if field in fields and fields[field] not in list(_CHOICES[field].values()):
            others[field] = fields.pop(field)
    if "key" not in fields and fields.get("value") is None:
        fields.pop("value", None)
    if fields.get("retract") is True and fields.get("value") is None:
        fields.pop("value", None)
    if "date" in fields:
        _join_date(fields)
    if fields.get("visibility") == "tenant":
        inherited = {name: value for name, value in inherited.items() if name != "user_id"}
    fields = inherited | fields
    _read_times(fields, options)
    _gather_metadata(fields, others, inherited.get("metadata"))

    content = fields.pop("text", others.get("parts"))
    if has_unknown_parts(content):
        raise UnknownShape("has text in a kind of part that is not known")
    said = spoken_text(content)
    if said is None and content is not None:
        raise Unreadable("text: must be text, or a list of parts")
    if results := tool_results(content):
        yield {name: value for name, value in fields.items() if name != "id"} | {
            "role": "tool",
            "text": results,
        }
    if said and not said.isspace():
        yield fields | {"text": said}
    elif "key" in fields or "role" not in fields or _said_elsewhere(given, content):
        yield fields


def _said_elsewhere(given: dict[str, Any], content: object) -> bool:
    """A message with no field for its content at all is a bad row, and not a silent turn."""
    return content is None and not has_content(given)


def _name_the_role(fields: dict[str, Any]) -> None:
    """Some logs give the role as the sender, as the type, or inside an author."""
    if isinstance(author := fields.get("speaker"), dict):
        del fields["speaker"]
        for field, name in (("role", "role"), ("speaker", "name")):
            if author.get(name):
                fields.setdefault(field, author[name])
    for field in ("role", "type", "speaker"):
        role = role_of(fields.get(field))
        if role and (field != "speaker" or "role" not in fields):
            del fields[field]
            fields.setdefault("role", role)


def _join_date(fields: dict[str, Any]) -> None:
    """A table may give the day and the time of day in two columns."""
    date, time = fields.pop("date"), fields.get("time")
    if time is None:
        fields["time"] = date
    elif isinstance(time, str) and ":" in time[:6]:
        fields["time"] = f"{date} {time}"


def _read_times(fields: dict[str, Any], options: ReadOptions) -> None:
    for field in ("time", "valid_until"):
        if field in fields:
            try:
                moment = read_time(fields[field], options.get("date_order"))
                if moment.tzinfo is None:
                    # Only such a row takes the option's zone. The others stay the same events, with the
                    # same ids, when a run is repeated with the option added.
                    moment = in_zone(moment, fields.setdefault("timezone", options.get("timezone")))
            except Unreadable as error:
                raise Unreadable(f"{field}: {error}") from None
            fields[field] = moment


def _gather_metadata(fields: dict[str, Any], others: dict[str, Any], inherited: object) -> None:
    """Fields that an event does not have are kept as its metadata."""
    own = fields.pop("metadata", {})
    if not isinstance(own, dict):
        raise Unreadable("metadata: must be a JSON object")
    extra = {
        name.removeprefix("metadata."): value
        for name, value in others.items()
        if value is not None and name != "parts" and folded(name) not in PLUMBING
    }
    if metadata := (inherited if isinstance(inherited, dict) else {}) | extra | own:
        fields["metadata"] = metadata
