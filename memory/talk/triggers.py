"""Chooses a turn's perception event. The first that applies wins."""

from collections.abc import Sequence

from mnemolog.memory.talk.facts import Effect
from mnemolog.memory.talk.targets import Target
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Part, Trigger

PLAIN = Trigger("message", "turn")


def trigger_of(part: Part, effects: Sequence[Effect], target: Target | None) -> Trigger:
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
    if target is not None or any(effect.verdict == "doubted" for effect in effects):
        return Trigger("state_change", "change.unclear")
    if any(effect.verdict == "changed" and effect.claim.sort == "entity" for effect in effects):
        return Trigger("state_change", "fact.changed")
    if suggested is not None:
        return suggested
    if (
        revision is not None
        and revision.cue != "afterthought"
        and any(_tells_of_change(effect) for effect in effects)
    ):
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
