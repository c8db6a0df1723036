"""Events with no key: each part becomes a turn, and changes the facts and turns that it speaks of."""

from msgspec.structs import replace

from mnemolog.language.terms import terms
from mnemolog.memory.draft import Draft
from mnemolog.memory.state import Decision
from mnemolog.memory.talk import facts
from mnemolog.memory.talk.afterthoughts import overtaken_by
from mnemolog.memory.talk.amending import with_restatements
from mnemolog.memory.talk.facts import Effect
from mnemolog.memory.talk.guessing import AHEAD, second_opinion
from mnemolog.memory.talk.references import referred_to
from mnemolog.memory.talk.resolving import is_turn, last_question, resolved_claims
from mnemolog.memory.talk.revising import echoes, revise
from mnemolog.memory.talk.targets import Target, find_target
from mnemolog.memory.talk.triggers import PLAIN, trigger_of
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Part, Trigger
from mnemolog.perception.rules.passage import plain
from mnemolog.schemas.policy.perception import DAY
from mnemolog.schemas.record import Record

MAX_QUESTIONS = 6
TOPIC_CHARS = 40


def decide_talk(draft: Draft) -> Decision:
    """The outcome names the first part's turn, and the first rule that found more than a plain turn."""
    outcomes = [_decide_part(draft, part) for part in draft.perceived.parts]
    kept = [(turn, rule) for turn, rule in outcomes if turn is not None]
    if not kept:
        return Decision("ignored", rule=outcomes[0][1])
    rule = next((rule for _, rule in kept if rule != PLAIN.rule), PLAIN.rule)
    return Decision("applied", tuple(draft.changes), draft.by_id(kept[0][0].id), rule)


def _decide_part(draft: Draft, part: Part) -> tuple[Record | None, str]:
    if part.assent and last_question(draft) is None:
        return None, "ignored.filler"
    earlier = _said_before(draft, part)
    if earlier is not None and earlier.key is not None:
        return None, "ignored.echo"

    revision = part.revision
    claims = resolved_claims(draft, part) if part.claims or part.short_answer else []
    corrects = revision is not None and revision.corrects
    effects = [effect for claim in claims if (effect := facts.weigh(draft, claim, corrects=corrects))]
    target = None
    if (
        revision is not None
        and earlier is None
        and not any(one.replaces or one.claim.sort == "reading" for one in effects if one.current)
    ):
        if revision.cue != "afterthought":
            target = find_target(draft, part, revision, claims)
        elif all(claim.sort == "attribute" for claim in claims) and (last := overtaken_by(draft, part)):
            target = Target(last)
    trigger = trigger_of(part, effects, target)
    amended: tuple[Record, ...] = ()
    if earlier is None and not (target and target.swaps) and not any(one.replaces for one in effects):
        trigger, amended = second_opinion(draft, part, trigger, effects)

    plain_turns = draft.policy.plain_turns if trigger is PLAIN and not _is_managed(draft) else "keep"
    if plain_turns == "drop" and earlier is None:
        return None, "ignored.retention"
    meant = referred_to(draft, part) if part.refers_back and earlier is None else None
    lifetime = DAY if plain_turns == "day" else None
    turn = _compose(draft, part, trigger, effects, target, amended, meant, lifetime)
    turn = draft.create(turn) if earlier is None else draft.reinforce(earlier, turn)
    if target is not None and target.swaps:
        revise(draft, target, part, turn)
        # The target's words say more than "sorry, the AX-20", so a fact that they gave stands.
        given = {change.record.key for change in draft.changes if change.action != "retracted"}
        left = (
            facts.weigh(draft, one.claim, corrects=corrects) for one in effects if one.claim.key not in given
        )
        effects = [effect for effect in left if effect is not None]
    for effect in effects:
        facts.write(draft, effect, part, turn)
    if meant is not None and (latest := draft.by_id(meant.id)) and draft.is_live(latest):
        draft.reinforce(latest)
    return turn, trigger.rule if earlier is None else "turn.repeated"


def _said_before(draft: Draft, part: Part) -> Record | None:
    """The live memory of which this part is a repeat."""
    earlier = draft.by_repeat_key(part.repeat_key) if part.repeat_key else None
    if earlier is None or not draft.is_live(earlier) or earlier.repeat_key != part.repeat_key:
        return None
    if (
        part.leans_on_context
        and earlier.key is None
        and not (part.revision and part.revision.cue in ("change", "afterthought"))
    ):
        last = next((one for one in draft.recent() if is_turn(one) and one.fact is None), None)
        stands_alone = any(draft.by_key(claim.key) for claim in part.claims) or (
            part.short_answer and last_question(draft) is None
        )
        return earlier if stands_alone or (last is not None and last.id == earlier.id) else None
    return earlier


def _is_managed(draft: Draft) -> bool:
    """A producer that says how to keep a turn has not sent plain talk."""
    event = draft.event
    return any(one is not None for one in (event.kind, event.ttl, event.valid_until, event.importance))


def _compose(
    draft: Draft,
    part: Part,
    trigger: Trigger,
    effects: list[Effect],
    target: Target | None,
    amended: tuple[Record, ...],
    meant: Record | None,
    lifetime: float | None,
) -> Record:
    turn = draft.compose(
        trigger.type,
        part.text,
        rule=trigger.rule,
        repeat_key=part.repeat_key,
        entities=part.entities,
        intent=part.intent,
        urgency=draft.event.urgency or max(part.urgency, 4 if trigger.type == "value_spike" else 1),
        time_anchor=part.time_anchor,
        lifetime=lifetime,
    )
    if trigger.type == "message" and meant is None and not amended:
        return turn
    # The turn answers what the memories that it overtakes answered, and recall puts it ahead of them.
    overtaken = _overtaken(draft, part, effects, target)
    overtaken += with_restatements(draft, part, amended) if amended else ()
    questions = [question for one in overtaken for question in one.questions]
    questions = _without_others_words(draft, part, questions) if questions else []
    if (
        trigger.type != "message"
        and not (target and target.swaps)
        and not any(one.verdict in ("new", "changed") and one.claim.sort != "entity" for one in effects)
    ):
        questions += _questions(part, trigger)
    links = [
        one.id
        for one in overtaken
        if not one.key or not any(e.current is one and e.replaces for e in effects)
    ]
    if trigger.type not in ("correction", "state_change") and trigger is not AHEAD:
        links = [meant.id] if meant else []
    return replace(
        turn, links=tuple(dict.fromkeys(links)), questions=tuple(dict.fromkeys(questions))[:MAX_QUESTIONS]
    )


def _overtaken(draft: Draft, part: Part, effects: list[Effect], target: Target | None) -> list[Record]:
    found = []
    for effect in effects:
        if effect.current is not None and (
            effect.replaces
            or effect.verdict == "doubted"
            or (effect.verdict == "changed" and effect.claim.sort == "entity")
        ):
            if effect.verdict != "changed":
                found.append(effect.current)
            found += filter(None, map(draft.by_id, effect.current.origins[-2:]))
            if part.leans_on_context and effect.current.fact is not None:
                found += echoes(draft, effect.current, effect.current.fact.object)
    if target is not None:
        found.append(target.turn)
        found += [one for old, _ in target.swaps for one in echoes(draft, target.turn, old)]
        if not target.swaps:
            found += [
                one
                for one in (draft.nearby() if part.looks_far else draft.recent())
                if one.key and target.turn.id in one.origins
            ]
    return found


def _without_others_words(draft: Draft, part: Part, questions: list[str]) -> list[str]:
    """A question that held another turn's words would keep them after that turn is deleted."""
    own = set(terms(f"{plain(part.text)} {draft.event.speaker or ''}"))
    known = own | lexicon("en").template_terms | lexicon("zh").template_terms
    # A pair of Chinese characters may span the edge of a template's gap, so single ones are compared.
    return [
        one
        for one in questions
        if all(term in known for term in terms(one) if term.isascii() or len(term) != 2)
    ]


def _questions(part: Part, trigger: Trigger) -> list[str]:
    words = lexicon(part.language)
    topic = (
        " ".join(part.entities[:3]) or part.text[:TOPIC_CHARS].rpartition(" ")[0] or part.text[:TOPIC_CHARS]
    )
    return [template.format(t=topic) for template in words.templates[trigger.type]]
