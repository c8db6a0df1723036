"""All analysis of an event's text. It looks at no state."""

import orjson

from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import TRUST, Source
from mnemolog.schemas.record import scope_of
from mnemolog.stream_processors.rules.encoded import Encoded, Part
from mnemolog.stream_processors.rules.state import Occasion

ROLE_SOURCES: dict[str | None, Source] = {"assistant": "inference", "tool": "tool"}


def encode(event: Event, occasion: Occasion) -> Encoded:
    writer = occasion.writer
    scope = scope_of(event.visibility, writer.agent, tuple(event.shared_with or ()))
    source = event.source or ROLE_SOURCES.get(event.role, "user")
    encoded = Encoded(event, scope, event.time or occasion.emitted_at, source)
    if TRUST[source] > TRUST[writer.trust]:
        encoded.source = writer.trust
        if event.source is not None:
            encoded.rejected = f"source: {source} is more trusted than this API key, which is {writer.trust}"
    if event.visibility == "tenant" and not writer.may("administer"):
        encoded.rejected = "visibility: tenant needs an admin key"
    value = event.value if isinstance(event.value, str) else orjson.dumps(event.value).decode()
    text = event.text or f"{event.key}: {value}"
    encoded.parts = (Part(text, entities=tuple(event.entities or ()), intent=event.intent),)
    return encoded
