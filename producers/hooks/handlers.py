"""Answers one call of a hook, by the contract at https://code.claude.com/docs/en/hooks.

No answer blocks the agent. What could not be done is told to the user, and not to the model.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from mnemolog.producers.http.client import Client
from mnemolog.schemas.errors import MnemologError

# Claude Code puts a context of over 10,000 characters into a file. A token here is four at most.
_START_TOKENS, _PROMPT_TOKENS = 2_000, 1_000
_RESULTS = 5
_QUERY_CHARS = 4_000
_NOT_KEPT = {
    "pending": "is held for review",
    "quarantined": "is held for review",
    "rejected": "was rejected",
    "erased": "was rejected",
}

# The hook also fires for a subagent's report or another session's message, which the user did not say.
_NOT_THE_USERS = re.compile(
    r"\s*(?:<(?:task-notification|cross-session-message|teammate-message|system-reminder|bash-\w+"
    r"|(?:local-)?command-\w+)[ >]|Another Claude session sent a message|/[\w:-]+\s*\Z)"
)
_FROM_THE_EDITOR = re.compile(r"\A(?:\s*<(ide_\w+)>.*?</\1>)+", re.DOTALL)
_PASTED = re.compile(
    r"^<pasted_content id=(\S{1,80})>\r?\n(.*?)(?:^</pasted_content id=\1>|\Z)", re.DOTALL | re.MULTILINE
)


def answer(call: bytes, client: Client, user_id: str) -> dict[str, Any]:
    """`call` is the hook's standard input, and the result is its output."""
    try:
        given = json.loads(call)
        # JavaScript can cut a text in the middle of a character.
        fields = {name: _whole(value) for name, value in given.items() if isinstance(value, str)}
        event = fields["hook_event_name"]
    except (ValueError, AttributeError, KeyError, RecursionError):
        return {"systemMessage": "mnemolog: the hook's input is not the JSON that Claude Code sends."}
    hook = _Hook(client, user_id, fields.get("session_id") or None)
    if event == "SessionStart":
        hook.begin(anew=fields.get("source") == "startup")
    elif event == "UserPromptSubmit" and (prompt := users_words(fields.get("prompt", ""))):
        hook.recall(prompt)  # First, so that the prompt does not find itself.
        hook.store(prompt, "user")
    elif event == "Stop" and (reply := fields.get("last_assistant_message", "").strip()):
        hook.store(reply, "assistant")
    output: dict[str, Any] = {}
    if hook.context:
        output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": hook.context}
    if hook.warnings:
        output["systemMessage"] = "\n".join(f"mnemolog: {warning}" for warning in hook.warnings)
    return output


def users_words(prompt: str) -> str:
    """What was pasted is marked as a quotation, so that nothing in it is taken for the user's own fact."""
    if _NOT_THE_USERS.match(prompt):
        return ""
    typed = _FROM_THE_EDITOR.sub("", prompt)
    return _PASTED.sub(lambda found: "\n".join(f"> {line}" for line in found[2].splitlines()), typed).strip()


def _whole(text: str) -> str:
    return text.encode(errors="replace").decode()


class _Hook:
    def __init__(self, client: Client, user_id: str, session_id: str | None) -> None:
        self._client, self._user_id, self._session_id = client, user_id, session_id
        self.context = ""
        self.warnings: list[str] = []

    def begin(self, *, anew: bool) -> None:
        """With the profile, a new session gets the project's last turns, and any other its own."""
        with self._or_warn("this session starts without memories"):
            self.context = self._client.recall(
                "What did we just talk about?",
                user_id=self._user_id,
                session_id=None if anew else self._session_id,
                level="L1",
                max_tokens=_START_TOKENS,
            ).context
            if anew and self.context:
                self.context = f"These are from this project's earlier sessions.\n{self.context}"

    def recall(self, prompt: str) -> None:
        half = _QUERY_CHARS // 2
        query = prompt if len(prompt) <= _QUERY_CHARS else f"{prompt[:half]}\n{prompt[-half:]}"
        with self._or_warn("nothing was recalled"):
            recalled = self._client.recall(
                query, user_id=self._user_id, top_k=_RESULTS, max_tokens=_PROMPT_TOKENS
            )
            self.context = recalled.context if recalled.memories else ""

    def store(self, text: str, role: Literal["user", "assistant"]) -> None:
        what = "this prompt" if role == "user" else "this reply"
        with self._or_warn(f"{what} may not be stored"):
            outcome = self._client.remember(
                text, user_id=self._user_id, session_id=self._session_id, role=role
            )
            if fate := _NOT_KEPT.get(outcome.status):
                self.warnings.append(f"{what} {fate}: {outcome.reason or outcome.rule}")

    @contextmanager
    def _or_warn(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except MnemologError as error:
            self.warnings.append(f"{consequence}: {error}")
