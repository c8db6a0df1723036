"""Reads a JSON result as fields: each object that has an id and a status gives that thing's status."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Claim
from mnemolog.perception.rules.entities import ANY_KIND, MAX_ENTITIES, STATUS, entity_key
from mnemolog.perception.rules.tenant import TenantWords
from mnemolog.schemas.record import Triple

_WORD_BREAK = re.compile(r"[_\-. ]+|(?<=[a-z])(?=[A-Z])")
_ID_FIELD = re.compile(r"(.*?) ?(?:\b(?:id|number|no|ref|reference)|编?号)")
_STATUS_FIELD = re.compile(r"(.*?) ?(?:\b(?:status|state)|状态)")
_ID = re.compile(r"#?((?=.*\d)[\w-]{1,64})")
_STATUS = re.compile(r"[^\W\d_]+(?: [^\W\d_]+){0,4}")
# These tell how a call went, and nothing of the thing that it was about.
_CALL_STATUSES = frozenset({"ok", "success", "successful", "error", "not found", "unknown", "成功"})
_DEEPEST = 8


def parse_json(text: str) -> dict[str, Any] | list[Any] | None:
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        parsed: dict[str, Any] | list[Any] = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return parsed


def field_claims(parsed: object, tenant: TenantWords) -> list[Claim]:
    """Of a thing's several statuses the outermost holds, since its history lies within it.

    Where those differ, nothing tells which is the latest.
    """
    found: dict[str, dict[int, list[Claim]]] = {}
    for depth, name, fields in _objects(parsed, "", 0):
        claim = _status_claim(name, fields, tenant)
        if claim and (len(found) < MAX_ENTITIES or claim.key in found):
            found.setdefault(claim.key, {}).setdefault(depth, []).append(claim)
    outermost = (by_depth[min(by_depth)] for by_depth in found.values())
    return [claims[0] for claims in outermost if len({claim.value for claim in claims}) == 1]


def _objects(value: object, name: str, depth: int) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Each with its depth and the name of the field that holds it. Field names are given in plain words."""
    if depth < _DEEPEST and isinstance(value, list):
        for item in value:
            yield from _objects(item, name.removesuffix("s"), depth + 1)
    elif depth < _DEEPEST and isinstance(value, dict):
        fields = {_words(key): item for key, item in value.items()}
        if fields.get("error") or fields.get("errors") or False in (fields.get("success"), fields.get("ok")):
            return  # a call that failed may repeat what was asked of it
        yield depth, name, fields
        for key, item in fields.items():
            yield from _objects(item, key, depth + 1)


def _status_claim(name: str, fields: dict[str, Any], tenant: TenantWords) -> Claim | None:
    ids: dict[str, str] = {}
    statuses: dict[str, str] = {}
    for field, value in fields.items():
        if isinstance(value, str) and (found := _STATUS_FIELD.fullmatch(field)):
            said = _words(value)
            # A bare `state` may be part of an address, so its value must be a known status.
            known = _canonical("statuses", said) is not None
            if known or ("state" not in field and _STATUS.fullmatch(said) and said not in _CALL_STATUSES):
                statuses[found[1]] = said
        elif isinstance(value, str | int) and (id := _ID.fullmatch(str(value))):
            if found := _ID_FIELD.fullmatch(field):
                ids[found[1]] = id[1]
            elif _canonical("kinds", field):
                ids[field] = id[1]
    if not statuses:
        return None
    # `status` is that of the object itself: the one that `id` names, or else the first that it has an id of.
    own = "" if "" in ids else min(ids, key=lambda kind: kind in ("user", "customer"), default=None)
    kind = next((kind for kind in statuses if kind and kind in ids), own)
    status = None if kind is None else statuses.get(kind) or statuses.get("")
    if kind is None or status is None:
        return None
    id_, kind = ids[kind], kind or next((str(fields[n]) for n in ("object", "type") if n in fields), name)
    label = f"{_words(kind)} {id_}".strip()[-80:]
    entity = next(iter(tenant.entities(label)), None)
    known_kind = _canonical("kinds", _words(kind))
    if entity is None and known_kind is None and id_.isdigit():
        return None
    key = entity.key if entity else entity_key(known_kind or ANY_KIND, id_)
    asks = tuple(ask.format(t=label) for ask in lexicon("en").templates["entity_asks"])
    value = _canonical("statuses", status) or status
    text = f"{label[0].upper()}{label[1:]}: {status}"
    return Claim(tenant.key(key), Triple(label, STATUS, status), value, text, asks, sort="entity", id=id_)


def _canonical(table: Any, words: str) -> str | None:
    return lexicon("en" if words.isascii() else "zh").canonical(table, words)


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name[:80]).strip().lower()
