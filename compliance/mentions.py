"""Finds the memories, of any user of a tenant, that name a person.

Every version is unsealed and read, with its key, value, speaker and metadata. The keyword index would be
faster, but it has only the current text, and a search that misses a mention leaves it unerased.
"""

import re
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from itertools import chain
from typing import Any

import msgspec
import orjson

from mnemolog.language.terms import UNSPACED_SCRIPTS, fold
from mnemolog.schemas.access import Credential
from mnemolog.schemas.certificate import MentionSearch
from mnemolog.schemas.erasure import Mentions, MentionsRequest
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.acts import read_acts, record_act
from mnemolog.sinks.postgres.chains import FIRST, subject_groups
from mnemolog.sinks.postgres.removals import scan_histories
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.sinks.stores import Stores

_ACT = "mentions.search"
# After this a page is answered with what it has, and a cursor.
_PAGE_SECONDS = 1.0
_SEARCHED = (
    *("text", "key", "value", "fact", "metadata", "speaker", "session_id"),
    *("entities", "questions", "about", "hold"),
)
# A letter of a script that puts spaces between its words.
_LETTER = rf"[^\W\d_{UNSPACED_SCRIPTS}]"
_NUMBER_PUNCTUATION = r"[\s().-]"


def pattern_of(terms: Sequence[str]) -> re.Pattern[str]:
    """Matches in folded text. `bob` is in "Bob's", "bob85@x.com" and "哥哥Bob", and is not in "Bobby"."""
    return re.compile("|".join(map(_expression, terms)))


def names_any(record: Record, pattern: re.Pattern[str]) -> bool:
    fields = msgspec.to_builtins([getattr(record, name) for name in _SEARCHED])
    return pattern.search(_plain("\0".join(_strings(fields)))) is not None


def find_mentions(stores: Stores, auditor: Credential, request: MentionsRequest) -> Mentions:
    """One page. The audit trail gets the ids that were found, and a keyed hash in place of the terms."""
    pattern, tenant, now = pattern_of(request.terms), auditor.tenant, stores.policies.now(auditor.tenant)
    terms = sorted({" ".join(_plain(term).split()) for term in request.terms})
    page = Mentions(memories=[], search_id=stores.keyring.root.hash("mentions", tenant, *terms))
    deadline = time.monotonic() + _PAGE_SECONDS
    with closing(_histories(stores, tenant, request.cursor)) as histories:
        for count, (subject, versions) in enumerate(histories):
            if len(page.memories) == request.limit or (count and time.monotonic() > deadline):
                page.next_cursor = subject.id + versions[0].id
                break
            if memory := _mention(subject, versions, pattern, now):
                page.memories.append(memory)
    found, last = [memory.id for memory in page.memories], page.next_cursor is None
    record_act(
        stores.database, auditor, _ACT, search=page.search_id, terms=len(terms), found=found, last=last
    )
    return page


def searches_that_found(
    stores: Stores, tenant: str, memory_ids: set[str], before: datetime
) -> list[MentionSearch]:
    """For a certificate, from the audit trail. The pages of a search, and its repeats, count as one."""
    with stores.database.connection() as connection:
        acts = read_acts(connection, tenant, _ACT, before) if memory_ids else []
    searches: dict[str, MentionSearch] = {}
    found: dict[str, set[str]] = {}
    for act in acts:
        details = orjson.loads(act.details)
        id = details["search"]
        found.setdefault(id, set()).update(details["found"])
        searches[id] = MentionSearch(
            search_id=id,
            terms=details["terms"],
            operator=act.agent,
            time=act.time,
            complete=details["last"] or (id in searches and searches[id].complete),
            found=len(found[id]),
            erased=len(found[id] & memory_ids),
        )
    return [search for search in searches.values() if search.erased]


def _histories(
    stores: Stores, tenant: str, cursor: str | None
) -> Generator[tuple[Subject, list[Record]], None, None]:
    """What the log still has of each memory, oldest first. `cursor` is a subject's id and a memory's."""
    first_subject, first_memory = (cursor[:32], cursor[32:]) if cursor else (None, FIRST)
    groups = subject_groups(stores.database, tenant, first_subject)
    for ids in chain([[first_subject]] if first_subject else [], groups):
        with stores.database.connection() as connection:
            for id, row in read_subjects(connection, ids).items():
                if (
                    row.tenant != tenant
                    or row.fenced_at
                    or not (subject := stores.keyring.subjects.by_id(id))
                ):
                    continue
                start = first_memory if id == first_subject else FIRST
                for _, history in scan_histories(connection, subject, start):
                    if versions := [each.change for each in history if each.change]:
                        # A late value enters the history and never becomes current.
                        versions.sort(key=lambda change: change.action != "backfilled")
                        yield subject, [change.record for change in versions]


def _mention(
    subject: Subject, versions: Sequence[Record], pattern: re.Pattern[str], now: datetime
) -> Memory | None:
    """The newest version that names the person, so that whoever reviews the list sees why it is there."""
    for record in reversed(versions):
        if names_any(record, pattern):
            memory = record.public(subject.user_id, now)
            return memory if record is versions[-1] else memory.model_copy(update={"status": "superseded"})
    return None


def _expression(term: str) -> str:
    folded = " ".join(_plain(term).split())
    if not re.search(r"[^\W_]", folded):
        raise InvalidRequest("terms: each must have a letter or a digit")
    if re.fullmatch(rf"\+?(?:\d|{_NUMBER_PUNCTUATION})+", folded):  # a phone number, however it is grouped
        folded = re.sub(r"\D", "", folded)
        body = f"{_NUMBER_PUNCTUATION}{{0,2}}".join(folded)
    else:
        body = r"[\s._-]{1,8}".join(map(re.escape, folded.split()))
    before, after = (_same_kind(folded[at]) for at in (0, -1))
    return f"{f'(?<!{before})' if before else ''}{body}{f'(?!{after})' if after else ''}"


def _plain(text: str) -> str:
    return fold(text).replace("\u2019", "'")


def _same_kind(character: str) -> str | None:
    """What would make a term that ends in this character part of a longer word or number."""
    return next((kind for kind in (r"\d", _LETTER) if re.fullmatch(kind, character)), None)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for each in value:
            yield from _strings(each)
    elif value is not None:
        yield str(value)
