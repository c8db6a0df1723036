"""Drives a real local stack through the real command line."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.home import Home, Identity, read_record
from mnemolog.infra.stack.parts import read_state
from mnemolog.infra.stack.processes import wait_gone
from mnemolog.infra.stack.stores import local_postgres_url

COMMAND = (sys.executable, "-P", "-m", "mnemolog.cli")
# All other MNEMOLOG_ variables are dropped, so that tests never reach a developer's own servers.
INHERITED = ("MNEMOLOG_CACHE", "MNEMOLOG_DOWNLOADS_CONDA_CHANNEL", "MNEMOLOG_DOWNLOADS_MAVEN_REPOSITORY")


def eventually(check, timeout=30.0):
    """Polls until `check()` is truthy, and returns that. A failed assertion inside it counts as not yet."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            result = check()
            assert result, f"{getattr(check, '__name__', check)} still gave {result!r} after {timeout} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(0.25, pause * 1.5)


class Stack:
    def __init__(self, home, env=None):
        self.home = Path(home)
        inherited = {k: v for k, v in os.environ.items() if k in INHERITED or not k.startswith("MNEMOLOG_")}
        self.env = {**inherited, "MNEMOLOG_HOME": str(home), **(env or {})}

    @property
    def url(self):
        return json.loads((self.home / "client.json").read_text())["url"]

    @property
    def api_key(self):
        return json.loads((self.home / "client.json").read_text())["api_key"]

    @property
    def settings(self):
        return load_settings(self.env)

    @property
    def superuser_url(self):
        """For what mnemolog's own role may not do."""
        return local_postgres_url(read_record(Home(self.home).identity, Identity), superuser=True)

    @property
    def state(self):
        return read_state(Home(self.home))

    def cli(self, *args, check=True, env=None, input=None, timeout=240):
        """Runs `mnemolog ARGS`, and returns the completed process, with its output as text."""
        done = subprocess.run(
            [*COMMAND, *map(str, args)],
            env=self.env | (env or {}),
            input=input or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or done.returncode == 0, f"mnemolog {args[0]}: {done.stdout}{done.stderr}"
        return done

    def start(self):
        """Starts whatever is stopped, and waits until all is ready and changes flow."""
        self.cli("up", "--detach", timeout=1800)

    def stop(self, *parts):
        """Stops these parts until `start()`, or the whole stack if none is named."""
        self.cli("down", *parts)

    @contextmanager
    def stopped(self, *parts):
        try:
            self.stop(*parts)
            yield
        finally:
            self.start()

    def pid(self, part):
        return self.state.parts[part].process.pid

    def kill(self, *parts):
        """Sends SIGKILL, and waits until the launcher has the parts ready again."""
        before = {part: self.state.parts[part].process for part in parts}
        for process in before.values():
            process.send(signal.SIGKILL)

        def are_back():
            now = self.state.parts
            return all(now[part].process != before[part] and now[part].ready for part in parts)

        eventually(are_back, 120)

    def kill_launcher(self):
        """Returns the processes that it leaves behind."""
        launcher = self.state.launcher
        family = launcher.descendants()
        launcher.send(signal.SIGKILL)
        assert wait_gone([launcher], 10)
        return family

    def status(self):
        """The answer of `GET /v1/status`."""
        headers = {"Authorization": f"Bearer {self.api_key}"}
        return httpx.get(f"{self.url}/v1/status", headers=headers, timeout=30, trust_env=False).json()

    def settle(self, timeout=120):
        """Waits until every acknowledged event is decided and in Milvus."""

        def settled():
            status = self.status()
            assert status.get("pending") == {"events": 0, "vectors": 0}, status
            return True

        eventually(settled, timeout)

    def await_health(self, timeout=120):
        def healthy():
            assert (status := self.status()).get("healthy"), status
            return True

        eventually(healthy, timeout)

    def key(self, tenant="default", agent="tester", role="writer", *extra_args):
        if extra_args:
            options = ("--tenant", tenant, "--agent", agent, "--role", role)
            return self.cli("keys", "create", *options, *extra_args).stdout.strip()
        from mnemolog.infra.keys import create_key

        return create_key(self.settings, tenant, agent, role)

    def log_ends(self):
        home = Home(self.home)
        names = sorted(log.stem for log in home.log("launcher").parent.glob("*.log"))
        return "\n".join(f"--- {name}\n{end}" for name in names if (end := home.log_end(name, 12)))


@contextmanager
def temporary_stack():
    """Started in a new home, and stopped at the end. The folder around the home is removed with it."""
    with TemporaryDirectory() as folder:
        stack = Stack(Path(folder, "home"))
        try:
            stack.start()
            yield stack
        finally:
            stack.stop()
