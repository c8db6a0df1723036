"""Whether a derived memory still stands, once a source of it has been superseded or reworded."""

from collections.abc import Callable
from datetime import datetime

from mnemolog.language.sameness import mentions
from mnemolog.memory.upkeep.derived import DISTILLED, NOTICE, PATTERN
from mnemolog.memory.upkeep.quotes import Line, lines_of, quote
from mnemolog.schemas.record import DIGEST, OVERVIEW, Record

Lookup = Callable[[str], Record | None]


def stands(derived: Record, source_of: Lookup, now: datetime) -> bool:
    """A summary always does: it is a dated account of what was said, corrections included."""
    if derived.repeat_key in (OVERVIEW, DIGEST):
        return standing_lines(derived, source_of, now) == lines_of(derived)
    if derived.repeat_key == NOTICE:
        return _notice_stands(derived, source_of, now)
    return derived.repeat_key not in (DISTILLED, PATTERN) or _fact_stands(derived, source_of)


def standing_lines(overview: Record, source_of: Lookup, now: datetime) -> list[Line]:
    """A digest is there to outlive its turns. Any other overview quotes only what is active."""

    def is_true(line: Line) -> bool:
        source = source_of(line.memory_id)
        if source is None:
            return overview.intent == DIGEST
        current = _is_unrefuted(source) if overview.intent == DIGEST else source.status_at(now) == "active"
        return current and quote(source) == line

    return [line for line in lines_of(overview) if is_true(line)]


def _fact_stands(fact: Record, source_of: Lookup) -> bool:
    """A fact outlives turns that expire, but not turns that were all corrected."""
    value = fact.fact.object if fact.fact else None
    sources = [source_of(id) for id in fact.origins]
    return not sources or any(
        source is None
        or (_is_unrefuted(source) and (source.version == 1 or value is None or mentions(source.text, value)))
        for source in sources
    )


def _notice_stands(notice: Record, source_of: Lookup, now: datetime) -> bool:
    sources = [source_of(id) for id in notice.origins]
    return all(s and s.status_at(now) == "active" and quote(s).text in notice.text for s in sources)


def _is_unrefuted(source: Record) -> bool:
    return source.rule != "rollback" and (source.true_until is None or source.forgetting == "merged")
