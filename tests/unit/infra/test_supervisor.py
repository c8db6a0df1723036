"""The launcher's rules, on small real processes."""

import os
import socket
import subprocess
import threading
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from mnemolog.infra.stack import processes
from mnemolog.infra.stack.home import Home
from mnemolog.infra.stack.parts import PartSpec, SetupStep, StackState, read_state
from mnemolog.infra.stack.ports import Claims
from mnemolog.infra.stack.processes import Process, end, identify
from mnemolog.infra.stack.supervisor import Supervisor
from tests.integration.harness import eventually


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    home.create()
    return home


@pytest.fixture
def start(home):
    leave = threading.Event()
    supervisor = Supervisor(home, StackState(launcher=identify(os.getpid())), os.environ, leave)
    yield supervisor.start
    leave.set()
    supervisor.close()


def shell(home, name, script, **options):
    return PartSpec(name, ["sh", "-c", script], (home.root / name).exists, home.root, **options)


def test_a_part_waits_for_what_it_needs(home, start):
    store = shell(home, "store", "touch store; exec sleep 60")
    step = SetupStep(
        "step", "copy", lambda: os.link(home.root / "store", home.root / "moved"), ("store", "outside")
    )
    start([shell(home, "user", "cp moved user && exec sleep 60", needs=("step",)), store], [step])
    eventually(lambda: read_state(home).started)
    assert read_state(home).failure is None


def test_a_port_that_a_stranger_holds_is_named(home, start):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = stranger.getsockname()[1]
        start([shell(home, "a", "touch a; exec sleep 60", port=port)], [])
        assert f"a cannot start: another program listens on port {port}" in eventually(
            lambda: read_state(home).failure
        )


def test_a_part_that_fails_later_is_tried_until_it_starts(home, start):
    start([shell(home, "a", "test ! -e broken && touch a && exec sleep 60")], [])
    eventually(lambda: read_state(home).started)
    (home.root / "broken").touch()
    (home.root / "a").unlink()
    read_state(home).parts["a"].process.send(9)
    eventually(lambda: read_state(home).parts["a"].failed_starts)
    (home.root / "broken").unlink()
    eventually(lambda: read_state(home).parts["a"].ready)
    assert read_state(home).failure is None


def test_a_process_that_ignores_the_signal_is_killed_with_its_children():
    with subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 60 & wait"]) as child:
        process = identify(child.pid)
        (grandchild,) = eventually(process.descendants)
        end(process, grace=0.05)
        assert not process.alive
        assert not grandchild.alive


def test_another_process_with_the_same_pid_is_left_alone():
    with subprocess.Popen(["sleep", "60"]) as child:
        end(Process(pid=child.pid, started="before the last boot"))
        assert child.poll() is None
        child.kill()


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_process_is_still_known_after_the_clock_is_set(monkeypatch, platform):
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform=platform))
    before, started, booted = identify(os.getpid()), psutil.Process().create_time(), psutil.boot_time()
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted + 3600)
    assert psutil.Process().create_time() != started and before.alive


def test_two_launchers_never_pick_the_same_port():
    with closing(Claims()) as first, closing(Claims()) as second:
        port = first.pick([])
        assert second.pick([port]) != port
        first.close()
        assert second.pick([port]) == port
