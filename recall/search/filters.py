"""Applies a filter to a table's columns and in Milvus, before anything is ranked.

`Filter.matches` alone says what passes. These only spare the unsealing of rows that it would refuse.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import MAXYEAR, datetime, timedelta
from typing import Literal

import numpy as np

from mnemolog.recall.cache.columns import HASHED, KIND, STATUS, entity_tag, field_hash, term_hashes
from mnemolog.recall.cache.table import Mask, Table
from mnemolog.schemas.filters import Condition, Filter
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus import VectorFilter
from mnemolog.sinks.tags import tag

_TAGGED: dict[str, Literal["session_id", "intent", "entities"]] = {
    "session_id": "session_id",
    "intent": "intent",
    "entities": "entities",
}


def narrow(test: Filter | Condition, table: Table, subject: Subject, moment: datetime) -> tuple[Mask, bool]:
    """The rows that may pass, and whether all of them do. If not, their records must be unsealed to tell."""
    if isinstance(test, Condition):
        mask = _decide(test, table, subject, moment)
        return (np.ones(len(table), bool), False) if mask is None else (mask, True)
    mask, exact = np.full(len(table), test.joiner == "$and"), True
    for part in test.parts:
        passing, decided = narrow(part, table, subject, moment)
        mask, exact = mask & passing if test.joiner == "$and" else mask | passing, exact and decided
    return mask, exact


def pushed_down(test: Filter, subject: Subject, where: VectorFilter) -> VectorFilter:
    """`where`, with those of the filter's conditions that Milvus can test. It refuses no row that passes."""
    for condition in _required(test):
        field, operand, wanted = condition.field, condition.operand, condition.values
        if field == "time" and condition.operator in ("$gt", "$gte"):
            where = replace(where, since=operand)
        elif field == "time" and condition.operator in ("$lt", "$lte") and operand.year < MAXYEAR:
            where = replace(where, until=operand + timedelta(microseconds=1))
        elif condition.operator not in ("$eq", "$in") or None in wanted:
            continue
        elif field == "kind":
            where = replace(where, kinds=wanted)
        elif field == "agent_id":
            where = replace(where, agents=wanted)
        elif tagged := _TAGGED.get(field):
            where = replace(where, any_tags=(*where.any_tags, [tag(subject, tagged, one) for one in wanted]))
    return where


def _required(test: Filter | Condition) -> Iterator[Condition]:
    if isinstance(test, Condition):
        yield test
    elif test.joiner == "$and" or len(test.parts) == 1:
        for part in test.parts:
            yield from _required(part)


def _decide(test: Condition, table: Table, subject: Subject, moment: datetime) -> Mask | None:
    if compare := test.ordering:
        return compare(table["time"], test.operand.timestamp()) if test.field == "time" else None
    wanted = test.values
    if test.field in HASHED:
        mask = np.isin(table[test.field], [field_hash(subject, text) for text in wanted])
    elif test.field == "kind":
        mask = np.isin(table["kind"], [KIND.get(name, -1) for name in wanted])
    elif test.field == "status":
        lapsed = (table["status"] == STATUS["active"]) & (table["expires"] <= moment.timestamp())
        mask = np.isin(
            np.where(lapsed, STATUS["expired"], table["status"]), [STATUS.get(name, -1) for name in wanted]
        )
    elif test.field == "entities":
        mask = np.zeros(len(table), bool)
        mask[table.find(term_hashes(subject, [entity_tag(name) for name in wanted if name]))[1]] = True
    else:
        return None
    return ~mask if test.operator == "$ne" else mask
