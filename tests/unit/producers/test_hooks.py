"""The settings file, and hooks that have no service. Projects and homes are temporary folders."""

import json
import os
import socket
import subprocess

import pytest
from typer.testing import CliRunner

from mnemolog import Client
from mnemolog.cli.app import create_app
from mnemolog.producers.hooks import settings_file
from mnemolog.producers.hooks.handlers import answer, users_words
from mnemolog.schemas.errors import InvalidRequest

THEIRS = {"type": "command", "command": "echo 完成 && mnemolog status"}
SETTINGS = {
    "permissions": {"allow": ["Bash(npm run test:*)"], "deny": []},
    "hooks": {"Stop": [{"hooks": [THEIRS]}], "PreToolUse": [{"matcher": "Bash", "hooks": []}]},
    "env": {"GREETING": "half a character: \ud83d", "ID": 2**70, "RATE": 0.1},
}
CALLS = [
    {"hook_event_name": "SessionStart", "source": "startup"},
    {"hook_event_name": "UserPromptSubmit", "prompt": "The staging password is walrus"},
    {"hook_event_name": "Stop", "last_assistant_message": "The walrus is noted"},
]


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MNEMOLOG_")]:
        monkeypatch.delenv(name)
    for name in ("HOME", "MNEMOLOG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    (tmp_path / "my shop/.claude").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "my shop")
    return tmp_path / "my shop/.claude/settings.local.json"


def hooks(*arguments):
    return CliRunner().invoke(create_app(), ["hooks", *arguments], catch_exceptions=False).output


def commands(file, event):
    return [
        hook["command"] for group in json.loads(file.read_bytes())["hooks"][event] for hook in group["hooks"]
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_settings_survive_an_install_a_second_one_and_its_undoing(file, encoding):
    file.write_text(json.dumps(SETTINGS, indent="\t"), encoding, newline="\r\n")
    file.chmod(0o640)
    printed = hooks("install")
    assert "project:my shop" in printed and "cannot use the service yet" in printed
    hooks("install", "--project", "store", "--timeout", "5")
    ours = settings_file.command("store", 5)
    assert commands(file, "Stop") == [THEIRS["command"], ours]
    assert commands(file, "SessionStart") == commands(file, "UserPromptSubmit") == [ours]

    hooks("uninstall")
    assert json.dumps(json.loads(file.read_text("utf-8"))) == json.dumps(SETTINGS)
    assert file.stat().st_mode & 0o777 == 0o640 and list(file.parent.iterdir()) == [file]
    assert "no hooks" in hooks("uninstall")


def test_a_file_that_held_only_our_hooks_goes_with_them(file):
    file.parent.rmdir()
    hooks("install")
    hooks("uninstall")
    assert not file.exists()


def test_a_linked_file_stays_linked_and_an_empty_one_has_no_settings(file, tmp_path):
    (tmp_path / "dotfile.json").write_text("\n")
    file.symlink_to(tmp_path / "dotfile.json")
    hooks("install")
    assert len(commands(tmp_path / "dotfile.json", "Stop")) == 1
    hooks("uninstall")
    assert file.is_symlink() and file.read_text() == "{}\n"


def test_a_hook_that_the_user_put_beside_ours_stays():
    settings = settings_file.with_hooks({}, "shop", 2)
    [ours] = settings["hooks"]["Stop"][0]["hooks"]
    settings["hooks"]["Stop"] = [{"matcher": "", "hooks": [ours, THEIRS]}, "not a group"]
    assert settings_file.without_hooks(settings) == {
        "hooks": {"Stop": [{"matcher": "", "hooks": [THEIRS]}, "not a group"]}
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"model": "opus",\n}', r"not valid JSON \(line \d"),
        (b'{\n// mine\n"model": "opus"}', "line 2"),
        ('{"env": {"CITY": "Besançon"}}'.encode("cp1252"), "not UTF-8"),
        (b"[]", "a JSON object"),
        (b'{"hooks": []}', "a JSON object"),
        (b'{"hooks": {"Stop": {}}}', "hooks.Stop"),
        (b'{"limit": 1e999}', "a number"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
        pytest.param(b" " * (5 << 20), "larger than", id="large"),
    ],
)
def test_a_file_that_cannot_be_kept_whole_is_left_alone(file, content, cause):
    file.write_bytes(content)
    with pytest.raises(InvalidRequest, match=cause):
        hooks("install")
    assert file.read_bytes() == content


def test_the_installed_command_takes_any_name_and_never_has_the_status_that_blocks(file):
    def run(command):
        call = json.dumps(CALLS[1])
        return subprocess.run(command, shell=True, input=call, capture_output=True, text=True)

    hooks("install", "--project=-'; touch injected; $(touch injected)")
    [command] = commands(file, "UserPromptSubmit")
    done = run(command)
    assert done.returncode == 0 and "mnemolog up" in json.loads(done.stdout)["systemMessage"]
    assert [each.name for each in file.parents[1].iterdir()] == [".claude"]
    assert run(command.replace(" -P ", " --no-such-option ")).returncode == 1


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call["hook_event_name"])
def test_a_service_that_never_answers_is_told_to_the_user_alone(call):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", "key", timeout=0.02, retries=0)
        output = answer(json.dumps(call).encode(), client, "project:shop")
    assert list(output) == ["systemMessage"] and "walrus" not in output["systemMessage"]


@pytest.mark.parametrize("call", [b"", b"[]", b"{}", b'{"hook_event_name": 1}', b"\xff"])
def test_input_that_is_no_hooks_is_named(call):
    assert "not the JSON" in answer(call, None, "project:shop")["systemMessage"]


@pytest.mark.parametrize(
    ("prompt", "kept"),
    [
        ("<task-notification>\n<status>completed</status>", ""),
        ('Another Claude session sent a message:\n<cross-session-message from="a">I live in Rome', ""),
        ("/compact ", ""),
        ("/deploy from trunk", "/deploy from trunk"),
        ("/srv/app is the root", "/srv/app is the root"),
        ("Explain <task-notification>", "Explain <task-notification>"),
        ("<ide_opened_file>The user opened a.py</ide_opened_file>\nUse tabs", "Use tabs"),
        (
            'Fix it\n<pasted_content id="a1">\nMy name is Dana.\nBye\n</pasted_content id="a1">\nThanks',
            "Fix it\n> My name is Dana.\n> Bye\nThanks",
        ),
    ],
)
def test_only_the_users_own_words_pass_as_such(prompt, kept):
    assert users_words(prompt) == kept
