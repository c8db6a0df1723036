"""Matches the names of columns, fields and roles against `words.toml`."""

import tomllib
import unicodedata
from functools import lru_cache
from importlib.resources import files

from mnemolog.schemas.event import Event

WORDS: dict[str, dict[str, list[str]]] = tomllib.loads(
    files("mnemolog.producers.importers").joinpath("words.toml").read_text(encoding="utf-8")
)


@lru_cache(maxsize=512)
def _folded(name: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKC", name).casefold() if letter.isalnum())


def folded(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name. Long text is no name, and stays out of the cache."""
    return _folded(name) if len(name) <= 64 else ""


def _index(table: dict[str, list[str]]) -> dict[str, str]:
    return {folded(word): name for name, words in table.items() for word in (name, *words)}


FIELDS = _index(WORDS["fields"]) | {folded(name): name for name in Event.model_fields}
ROLES = _index(WORDS["roles"])
TURN_LISTS = frozenset(map(folded, WORDS["chat"]["turn_lists"]))
LISTS = TURN_LISTS | frozenset(map(folded, WORDS["chat"]["row_lists"]))
PLUMBING = frozenset(map(folded, WORDS["chat"]["plumbing"]))


def assign(names: list[str]) -> dict[str, str]:
    """The event's field for each name that has one. A field's own name beats another word for it."""
    taken: dict[str, str] = {}
    for name in names:
        field = FIELDS.get(folded(name))
        if field and (field not in taken or (folded(name) == folded(field) != folded(taken[field]))):
            taken[field] = name
    return {name: field for field, name in taken.items()}
