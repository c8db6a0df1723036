"""Words that take back or replace something said before: "sorry, the AX-20", "改成周五"."""

from mnemolog.perception.perceived import Revision
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.values import shapes_in

# A longer turn may hold such words, but is mostly about something else.
MAX_REVISION_CHARS = 320
MAX_SOFT_CHARS = 140
SHORT_TURN_CHARS = 100


def revision_in(passage: Passage, *, declared: bool) -> Revision | None:
    """`declared`: the producer or a tenant's rule says that the turn is a correction."""
    if len(passage.text) > MAX_REVISION_CHARS or passage.foreign:
        return Revision("firm") if declared else None
    correction = _correction(passage, declared) if declared or "correction" in passage.cues else None
    contrasts = correction and correction.old and not passage.lexicon["no_longer"].search(passage.text)
    if correction is not None and (correction.cue != "soft" or contrasts):
        return correction
    if "replacement" in passage.cues and (replacement := _replacement(passage)):
        return replacement
    if "change" in passage.cues and (found := passage.lexicon["changed"].search(passage.text)):
        clause = passage.clause_at(found.start())
        intended = passage.has("intention", clause.start, found.start())
        if not intended and passage.asserts(clause, found.start()):
            sentence = passage.text[clause.sentence_start : clause.sentence_end]
            # "Big news! I'm at Globex." tells it in the next sentence.
            told = passage.text if len(passage.text) <= SHORT_TURN_CHARS else sentence
            if len(passage.text) <= MAX_SOFT_CHARS or shapes_in(told):
                return Revision("change", told, sentence=told)
    return correction


def _correction(passage: Passage, declared: bool) -> Revision | None:
    text, lexicon = passage.text, passage.lexicon
    firm = lexicon["firm_correction"].search(text)
    if firm and passage.has("unreal", passage.clause_at(firm.start()).start, firm.start()):
        firm = None
    rest = lexicon["firm_correction"].sub(" ", text) if firm else text
    soft = lexicon["soft_correction"].match(rest)
    rest = rest[soft.end() :] if soft else rest
    if lexicon["withdrawal"].search(text):
        rest = _bare(passage, lexicon["withdrawal"].sub(" ", rest))
        return Revision("firm", rest) if rest else Revision("withdrawal")
    cue: bool = firm is not None or declared
    if not cue and len(text) > MAX_SOFT_CHARS:
        return None
    last = passage.clause_at(len(text) - 1)
    if not cue and last.sentence_start == 0 and not passage.asserts(last, last.start):
        return None
    if contrast := lexicon["contrast"].search(rest):
        new, old = contrast["new"] or contrast["new2"], contrast["old"] or contrast["old2"]
        return Revision("firm" if cue else "soft", _bare(passage, new), _bare(passage, old) or None)
    if should := lexicon["should_be"].search(rest):
        return Revision("firm" if cue else "soft", _bare(passage, rest[should.start() :]))
    if cue or soft or lexicon["apology_after"].search(rest):
        return Revision("firm" if cue else "soft", _first_value(passage, rest))
    return None


def _replacement(passage: Passage) -> Revision | None:
    found = passage.lexicon["replacement"].search(passage.text)
    if found is None:
        return None
    clause = passage.clause_at(found.start())
    if passage.has("intention", clause.start, found.start()) or not passage.asserts(clause, found.start()):
        return None
    if passage.has("long_ago", clause.start, clause.end):
        return None
    old = found["old"] or found.groupdict().get("old2")
    return Revision("replacement", _bare(passage, found["new"]), old and _bare(passage, old))


def _first_value(passage: Passage, words: str) -> str:
    """In "it's a basset, I always mix them up", the remark after the value is left out."""
    words = _bare(passage, words)
    remark = passage.lexicon["remark"].search(words)
    return (
        _bare(passage, words[: remark.start()]) if remark and not any(map(str.isdigit, remark[0])) else words
    )


def _bare(passage: Passage, words: str) -> str:
    """Without "it's the" before it and "actually" after."""
    lead = passage.lexicon["correction_lead"].match(words)
    words = words[lead.end() :] if lead else words
    # Only the end is searched: the pattern is tried from every place, and runs on to the end.
    tail = passage.lexicon["correction_tail"].search(words, max(len(words) - 32, 0))
    return (words[: tail.start()] if tail else words).strip()
