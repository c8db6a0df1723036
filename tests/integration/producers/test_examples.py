"""The examples, and the Python in the README and the manual, run as a user would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from mnemolog import Client

ROOT = Path(__file__).parents[3]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def python(stack, user, tmp_path):
    """Each run has a tenant of its own, since the pages all write about the same people."""

    def run(script, *args, **env):
        env = stack.env | {"MNEMOLOG_API_KEY": stack.key(user, "example", "admin"), "PYTHONUTF8": "1"} | env
        done = subprocess.run(
            [sys.executable, script, *args], env=env, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_hand_off(python, stack, user):
    keys = {f"{agent.upper()}_KEY": stack.key(user, agent) for agent in ("sales", "support")}
    printed = python(ROOT / "examples/handoff.py", **keys)
    assert "book the installation" in printed and "12 AX-20 routers" in printed and "discount" not in printed
    assert printed.splitlines()[-4:] == [
        "support sets the order to scheduled: applied",
        "sales sets the order to cancelled: conflict",
        "version 1: placed, by sales",
        "version 2: scheduled, by support",
    ]


def test_the_device_monitor(python):
    printed = python(ROOT / "examples/device_monitor.py")
    assert "the last is applied" in printed and "96.4" in printed.partition("<memories>")[2]
    assert re.findall(r"Spike at .*is ([\d.]+)", printed) == ["96.4"]


def test_the_compliance_deletion(python):
    printed = python(ROOT / "examples/compliance_deletion.py")
    assert "Erasure: purged" in printed and "receipt from milvus" in printed
    assert "Sent again: ['erased', 'erased']" in printed
    alice, bob, alice_after, bob_after = map(int, re.findall(r"has (\d+) memories", printed))
    assert alice > 0 and alice_after == 0 and bob_after == bob > 0


def test_the_coding_agent(python, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = python(ROOT / "examples/coding_agent.py", PATH=path, HOME=str(tmp_path))
    started, _, asked = printed.partition("With a prompt:")
    assert "deploy.sh" in started and "never from main" in asked


def turns_of(stack, key, user_id):
    with Client(stack.url, key) as client:
        return [memory.text for memory in client.iter_memories(user_id=user_id) if memory.key is None]


def test_the_traced_agent(python, stack, user, eventually):
    key = stack.key(user, "traced")
    python(
        ROOT / "examples/traced_agent.py",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{stack.url}/v1/traces",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS=f"Authorization=Bearer%20{key}",
    )
    eventually(lambda: {"I live in Oslo", "Yes, and I sail on Sundays"} <= set(turns_of(stack, key, "alice")))


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/sdk.md", "docs/integrations.md"])
def test_a_pages_code_runs_from_top_to_bottom(page, python, tmp_path):
    blocks = [
        code for passed_over, code in BLOCK.findall((ROOT / page).read_text("utf-8")) if not passed_over
    ]
    assert blocks, f"{page} has no Python"
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks), "utf-8")
    python(script)
