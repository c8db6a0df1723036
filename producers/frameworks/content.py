"""The text in a chat message's `content`, as OpenAI, Anthropic, Google and OpenTelemetry shape it."""

import json
from typing import Any

_TEXT_PARTS = (None, "text", "input_text", "output_text")
_REASONING = ("thinking", "reasoning", "reasoning_text", "summary_text")


def spoken_text(content: Any) -> str | None:
    """The text parts, one a line; pictures, calls and reasoning are left out. None if it is no content."""
    if isinstance(content, str):
        return content
    if (parts := _parts(content)) is None:
        return None
    return "\n".join(filter(None, map(_text, parts)))


def has_unknown_parts(content: Any) -> bool:
    """Whether text lies in a part of another kind, such as a bold run, or cannot be found in a text part."""
    for part in _parts(content) or ():
        if isinstance(part, list):
            return True
        if isinstance(part, dict):
            is_text = part.get("type") in _TEXT_PARTS
            if (_text(part) and not is_text) or (
                part.get("type") == "text" and not part.keys() & {"text", "content"}
            ):
                return True
    return False


def tool_results(content: Any) -> str:
    """Anthropic puts these in a user's message, though the user did not say them."""
    results = []
    for part in _parts(content) or ():
        if isinstance(part, dict) and part.get("type") == "tool_result":
            results.append(spoken_text(part.get("content")))
        elif isinstance(part, dict) and part.get("type") == "tool_call_response":
            result = part.get("response", part.get("result"))
            results.append(
                result if isinstance(result, str | None) else json.dumps(result, ensure_ascii=False)
            )
    return "\n".join(filter(None, results)).strip()


def _parts(content: Any) -> list[Any] | None:
    if isinstance(content, dict) and content.keys() & {"parts", "text", "type"}:
        content = content.get("parts", [content])
    return content if isinstance(content, list) else None


def _text(part: Any) -> str | None:
    if isinstance(part, dict):
        if part.get("type") in _REASONING or part.get("thought"):
            return None
        part = part.get("text", part.get("content") if part.get("type") in _TEXT_PARTS else None)
    if isinstance(part, dict):
        part = part.get("value")
    return part if isinstance(part, str) else None
