"""Events with no key: each part becomes a turn, and changes the facts and turns that it speaks of."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from mnemolog.language.terms import terms
from mnemolog.memory.draft import Draft
from mnemolog.memory.state import Decision
from mnemolog.memory.talk import facts
from mnemolog.memory.talk.facts import Effect
from mnemolog.memory.talk.resolve import is_turn, last_question, referred_to, resolved_claims
from mnemolog.memory.talk.revise import revise
from mnemolog.memory.talk.targets import Target, find_target
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Part, Trigger
from mnemolog.perception.rules.parts import wording_of
from mnemolog.perception.sentences import sentences
from mnemolog.schemas.record import Record

PLAIN = Trigger("message", "turn")


def decide_talk(draft: Draft) -> Decision:
    """The outcome names the first part's turn, and the first rule that found more than a plain turn."""
    outcomes = [_decide_part(draft, part) for part in draft.perceived.parts]
    kept = [(turn, rule) for turn, rule in outcomes if turn is not None]
    if not kept:
        return Decision("ignored", rule=outcomes[0][1])
    rule = next((rule for _, rule in kept if rule != PLAIN.rule), PLAIN.rule)
    return Decision("applied", draft.stored_changes(), draft.by_id(kept[0][0].id), rule)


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
    if effects and not corrects and _is_someone_else(part, effects):
        part, revision, effects = dataclasses.replace(part, pasted=True), None, []
    target = None
    if (
        revision is not None
        and earlier is None
        and not any(one.replaces or one.claim.sort == "reading" for one in effects if one.current)
    ):
        target = find_target(draft, part, revision, claims)
    trigger = _trigger_of(part, effects, target)
    plain_turns = draft.policy.plain_turns if trigger is PLAIN and not _is_managed(draft) else "keep"
    if plain_turns == "drop" and earlier is None:
        return None, "ignored.retention"
    meant = referred_to(draft, part) if part.refers_back and earlier is None else None
    turn = _compose(draft, part, trigger, target, meant)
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
    return draft.mark_corrected(turn), trigger.rule if earlier is None else "turn.repeated"


def _is_someone_else(part: Part, effects: Sequence[Effect]) -> bool:
    """A text of several sentences whose "I" has another name than the speaker's was pasted."""
    renamed = any(
        one.verdict == "changed"
        and one.claim.fact.predicate == "name"
        and "." not in one.claim.key  # a relative's key has one
        and not one.claim.announces_change
        and not set(terms(str(one.claim.value))) & set(terms(str(one.current and one.current.value)))
        for one in effects
    )
    return renamed and len(sentences(part.text)) > 1


def _said_before(draft: Draft, part: Part) -> Record | None:
    """The live memory of which this part is a repeat."""
    earlier = draft.by_repeat_key(part.repeat_key) if part.repeat_key else None
    if earlier is None or not draft.is_live(earlier) or earlier.repeat_key != part.repeat_key:
        return None
    if wording_of(earlier.text) != wording_of(part.text):
        return None  # a stored repeat key may have ignored letter case in a command
    if (
        part.leans_on_context
        and earlier.key is None
        and not (part.revision and part.revision.cue == "change")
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
    target: Target | None,
    meant: Record | None,
) -> Record:
    spike = trigger.type == "value_spike"
    links = (target.turn.id,) if target and target.swaps else (meant.id,) if meant else ()
    follows = (target.turn.id,) if target and not target.swaps else ()
    turn = draft.compose(
        # A spike that the rules only read in a turn must not cut that turn's life short, or hide it.
        "message" if spike and trigger is not part.stated else trigger.type,
        part.text,
        rule=trigger.rule,
        repeat_key=part.repeat_key,
        entities=part.entities,
        intent=part.intent,
        urgency=draft.event.urgency or max(part.urgency, 4 if spike else 1),
        time_anchor=part.time_anchor,
        pasted=part.pasted,
        topic=None if part.pasted else part.topic,
        links=links,
        follows=follows,
    )
    return turn if turn.type == trigger.type else replace(turn, type=trigger.type)


def _trigger_of(part: Part, effects: Sequence[Effect], target: Target | None) -> Trigger:
    """The turn's perception event. The first that applies wins."""
    if part.stated is not None and part.stated.type != "message":
        return part.stated
    found = _perceived(part, effects, target)
    return Trigger(found.type, part.stated.rule) if part.stated else found


def _perceived(part: Part, effects: Sequence[Effect], target: Target | None) -> Trigger:
    revision, suggested = part.revision, part.suggested
    replacing = next((effect for effect in effects if effect.replaces), None)
    if revision is not None and revision.corrects:
        if replacing and (revision.cue != "soft" or not replacing.claim.announces_change):
            return Trigger("correction", "correction.fact")
        if target is not None:
            return Trigger("correction", "correction.value" if target.swaps else "correction.unclear")
        if revision.cue != "soft":
            return Trigger("correction", "correction.no_target")
    if spike := next((effect.spike for effect in effects if effect.spike), None):
        return Trigger("value_spike", spike)
    if suggested is not None and suggested.type in ("value_spike", "decision"):
        return suggested
    if replacing is not None:
        return Trigger("state_change", f"fact.{replacing.verdict}")
    if suggested is not None and suggested.rule == "intent.remember":
        return suggested
    if target is not None and target.swaps:
        return Trigger("state_change", "change.value")
    if suggested is not None and suggested.type == "cross_turn_reference":
        return suggested
    if target is not None:
        return Trigger("state_change", "change.unclear")
    if any(effect.verdict == "changed" and effect.claim.sort == "entity" for effect in effects):
        return Trigger("state_change", "fact.changed")
    if suggested is not None:
        return suggested
    if revision is not None and any(_tells_of_change(effect) for effect in effects):
        return Trigger("state_change", "change.announced")
    if any(effect.verdict == "new" and _anchors(effect, part) for effect in effects):
        return Trigger("entity_anchor", "entity.first")
    if effects:
        return Trigger("message", f"fact.{effects[0].verdict}")
    return PLAIN


def _tells_of_change(effect: Effect) -> bool:
    """A move to Berlin is a change, although the old home was never told."""
    return effect.verdict == "new" and effect.claim.announces_change and not effect.claim.many


def _anchors(effect: Effect, part: Part) -> bool:
    claim = effect.claim
    if claim.sort == "attribute":
        if lexicon(part.language)["no_entity"].search(claim.fact.predicate):
            return False
        return any(one in claim.fact.object and any(map(str.isdigit, one)) for one in part.entities)
    return claim.sort == "entity"
