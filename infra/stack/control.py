"""Starts and stops a home's stack, from outside its launcher."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from mnemolog.infra.settings import Settings, find_home, load_settings
from mnemolog.infra.stack.home import Home, locked
from mnemolog.infra.stack.parts import StackState, end_orphans, read_state
from mnemolog.infra.stack.processes import Process, identify, wait_gone
from mnemolog.infra.stack.software import install
from mnemolog.infra.stack.supervisor import START_SECONDS, cannot_start
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable, SetupRequired

STOP_SECONDS = 45.0
_POLL = 0.05
_PREPARE_MODEL = """
import pathlib, sys
from mnemolog.language.models import prepare_embedder
from mnemolog.schemas.errors import MnemologError
try:
    prepare_embedder(sys.argv[1], pathlib.Path(sys.argv[2]))
except MnemologError as error:
    sys.exit(str(error))
"""


class Stack:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.home = Home(find_home(environ))
        self._environ = {**environ, "MNEMOLOG_HOME": str(self.home.root)}

    def running(self) -> StackState | None:
        state = read_state(self.home)
        return state if state and state.launcher.alive else None

    def up(self, on_ready: Callable[[str], None]) -> Process | None:
        """Returns when all is ready: with the launcher, or with None if one was running already."""
        given = load_settings(self._environ, resolved=False)
        try:
            self.home.create()
            with locked(self.home.run / "up.lock"):
                if state := self.running():
                    if not state.closing:
                        self._resume(state, on_ready)
                        return None
                    wait_gone([state.launcher], STOP_SECONDS)
                install(given)
                _prepare_model(given)
                return self._launch(on_ready)
        except OSError as error:
            raise SetupRequired(
                f"Cannot start the stack: {error}. Check MNEMOLOG_HOME and MNEMOLOG_CACHE."
            ) from None

    def down(self) -> bool:
        """Whether anything was running."""
        state = read_state(self.home)
        if state is None:
            return False
        was_running = state.launcher.alive
        _stop_launcher(state.launcher)
        with (
            suppress(BlockingIOError),
            locked(self.home.launcher_lock, wait=False),
        ):  # Else a new one does it.
            was_running |= end_orphans(read_state(self.home)) > 0
        return was_running

    def stop(self, parts: Sequence[str]) -> None:
        """Keeps the parts stopped until the next `up`."""
        state = self.running()
        if state is None or not state.started:
            raise SetupRequired("The stack is not up. To stop whatever is left of it, name no part.")
        if unknown := [name for name in parts if name not in state.parts]:
            raise InvalidRequest(f"This stack has no part {unknown[0]!r}. It has {', '.join(state.parts)}.")
        for name in parts:
            self.home.stop_marker(name).touch(0o600)
        deadline = time.monotonic() + STOP_SECONDS
        while (state := self.running()) and any(state.parts[name].phase != "stopped" for name in parts):
            if time.monotonic() > deadline:
                raise ServiceUnavailable(f"Not stopped in time. See {self.home.log('launcher')}.")
            time.sleep(_POLL)

    def follow(self, launcher: Process) -> None:
        """Stays until the launcher ends, and ends it when interrupted."""
        try:
            while launcher.alive:
                time.sleep(0.2)
        finally:
            _stop_launcher(launcher)
        state = read_state(self.home)
        if state and state.launcher == launcher and (state.failure or not state.closing):
            self.down()
            raise ServiceUnavailable(state.failure or "The launcher was killed, so the stack was stopped.")

    def _launch(self, on_ready: Callable[[str], None]) -> Process:
        self.home.log("launcher").touch(0o600)
        with self.home.log("launcher").open("ab") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "mnemolog.infra.stack.launcher"],
                env=self._environ,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        launcher = identify(child.pid) or Process(pid=child.pid, started="ended")
        try:
            self._await(launcher, on_ready)
        except BaseException:
            _stop_launcher(launcher)
            raise
        return launcher

    def _resume(self, state: StackState, on_ready: Callable[[str], None]) -> None:
        from mnemolog.infra.prepare import Preparation

        self.home.clear_stop_markers()
        self._await(state.launcher, on_ready)
        Preparation(load_settings({"MNEMOLOG_HOME": str(self.home.root)}), 60.0).streaming()

    def _await(self, launcher: Process, on_ready: Callable[[str], None]) -> None:
        announced: set[str] = set()
        deadline = time.monotonic() + 3 * START_SECONDS
        while time.monotonic() < deadline:
            alive = launcher.alive  # Checked first, so that the state read below includes its last write.
            state = read_state(self.home)
            if state and state.launcher == launcher:
                if state.failure:
                    raise SetupRequired(state.failure)
                if state.closing:
                    raise ServiceUnavailable("The stack was stopped before it was ready.")
                for name, part in state.parts.items():
                    if part.failed_starts >= 5:
                        raise SetupRequired(cannot_start(self.home, name, part.fault))
                    if name not in announced and part.ready:
                        announced.add(name)
                        on_ready(name)
                if state.started and all(part.ready for part in state.parts.values()):
                    return
            if not alive:
                raise SetupRequired(cannot_start(self.home, "launcher", "it ended"))
            time.sleep(_POLL)
        raise ServiceUnavailable("The stack is not ready yet. See `mnemolog status`.")


def _stop_launcher(launcher: Process) -> None:
    launcher.send(signal.SIGTERM)
    if not wait_gone([launcher], STOP_SECONDS):
        launcher.send(signal.SIGKILL)
        wait_gone([launcher], STOP_SECONDS)


def _prepare_model(settings: Settings) -> None:
    """In a process of its own, which gives back the memory that a conversion takes."""
    model = settings.embedder.model
    command = [sys.executable, "-P", "-c", _PREPARE_MODEL, model, str(settings.cache)]
    if settings.embedder.url is None and subprocess.call(
        command, stdin=subprocess.DEVNULL, stdout=sys.stderr
    ):
        raise SetupRequired(f"Cannot prepare the embedding model {model}. The cause is above.")
