"""The text in a chat message's `content`, as OpenAI, Anthropic and others shape it."""

from typing import Any

_TEXT_PARTS = (None, "text", "input_text", "output_text")


def spoken_text(content: Any) -> str | None:
    """The text parts, one a line; pictures, calls and reasoning are left out. None if it is no content."""
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        if "parts" not in content and "text" not in content and "type" not in content:
            return None
        content = content.get("parts", [content])
    if not isinstance(content, list):
        return None
    texts = []
    for part in content:
        if isinstance(part, dict) and part.get("type") in _TEXT_PARTS:
            part = part.get("text")
            if isinstance(part, dict):
                part = part.get("value")
        if isinstance(part, str) and part:
            texts.append(part)
    return "\n".join(texts)


def tool_results(content: Any) -> str:
    """Anthropic puts these in a user's message, though the user did not say them."""
    parts = content if isinstance(content, list) else []
    results = [
        part.get("content") for part in parts if isinstance(part, dict) and part.get("type") == "tool_result"
    ]
    return "\n".join(filter(None, map(spoken_text, results))).strip()
