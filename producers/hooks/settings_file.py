"""Adds our hooks to a settings file of Claude Code's, and takes them out. All else in it stays."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from mnemolog.schemas.errors import InvalidRequest

# Not `settings.json`, which a team shares: the command names this machine's Python.
LOCAL_SETTINGS = ".claude/settings.local.json"
EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
# Claude Code gives up on a hook after its two requests' time and this, for Python's start.
_SPARE_SECONDS = 6
_MOST_BYTES = 4 * 1024 * 1024
_OURS = re.compile(r"\bmnemolog(?:\.cli)?['\"]? hooks run\b")

Settings = dict[str, Any]


def command(project: str, timeout: int) -> str:
    """Status 2, which is also that of a usage error, would make Claude Code refuse the user's prompt."""
    words = [sys.executable, "-P", "-m", "mnemolog.cli", "hooks", "run", "--project", project]
    return f"{shlex.join(words)} --timeout {timeout} || exit 1"


def read(file: Path) -> Settings:
    try:
        with file.open("rb") as opened:
            content = opened.read(_MOST_BYTES + 1)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise _refusal(file, f"cannot be read: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise _refusal(file, f"is larger than {_MOST_BYTES >> 20} MiB")
    try:
        text = content.decode(json.detect_encoding(content))
        settings = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise _refusal(file, f"is not valid JSON (line {error.lineno}: {error.msg})") from None
    except UnicodeDecodeError:
        raise _refusal(file, "is not UTF-8 text") from None
    except (ValueError, RecursionError):
        raise _refusal(file, "holds a value that is too large or too deeply nested") from None
    if not isinstance(settings, dict) or not isinstance(hooks := settings.get("hooks", {}), dict):
        raise _refusal(file, "must hold a JSON object, whose `hooks` is one too")
    for event in EVENTS:
        if not isinstance(hooks.get(event, []), list):
            raise _refusal(file, f"must have a list as `hooks.{event}`")
    return settings


def with_hooks(settings: Settings, project: str, timeout: int) -> Settings:
    """In place of any that an earlier install added."""
    rest = without_hooks(settings)
    hook = {"type": "command", "command": command(project, timeout), "timeout": 2 * timeout + _SPARE_SECONDS}
    hooks = rest.get("hooks", {})
    return rest | {"hooks": hooks | {event: [*hooks.get(event, []), {"hooks": [hook]}] for event in EVENTS}}


def without_hooks(settings: Settings) -> Settings:
    """A group, an event or the table of hooks goes too, if ours were all that it held."""
    hooks = settings.get("hooks", {})
    for event in hooks.keys() & EVENTS:
        groups = []
        for group in hooks[event]:
            listed = group.get("hooks") if isinstance(group, dict) else None
            if not isinstance(listed, list) or not any(map(_is_ours, listed)):
                groups.append(group)
            elif others := [each for each in listed if not _is_ours(each)]:
                groups.append(group | {"hooks": others})
        hooks = _replaced(hooks, event, groups)
    return _replaced(settings, "hooks", hooks) if "hooks" in settings else settings


def write(file: Path, settings: Settings) -> None:
    """Whole or not at all, since Claude Code reads it whenever it changes. A link to it stays a link."""
    target = file.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        if not settings and not file.is_symlink():
            file.unlink()
            return
        text = json.dumps(settings, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        target.parent.mkdir(exist_ok=True)
        draft.touch(0o600)
        try:
            # A lone surrogate becomes the escape that it was read from.
            draft.write_text(text, "utf-8", "backslashreplace")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except ValueError:
        raise _refusal(file, "holds a number that JSON does not allow") from None
    except OSError as error:
        raise _refusal(file, f"cannot be written: {error.strerror}") from None


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OURS.search(str(hook.get("command"))))


def _replaced(table: Settings, name: str, value: Any) -> Settings:
    if table[name] and not value:
        return {key: each for key, each in table.items() if key != name}
    return table | {name: value}


def _refusal(file: Path, cause: str) -> InvalidRequest:
    return InvalidRequest(f"{file} {cause}. It was left as it is.")
