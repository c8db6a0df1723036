"""Keeps the parts of a plan alive, with a thread for each, and says how they are in the state file."""

import logging
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from mnemolog.infra.stack.home import Home, write_private
from mnemolog.infra.stack.parts import PartSpec, PartState, SetupStep, StackState
from mnemolog.infra.stack.ports import is_free
from mnemolog.infra.stack.processes import end, identify
from mnemolog.schemas.errors import MnemologError
from mnemolog.schemas.network import backoff

START_SECONDS = 180.0
STEADY_SECONDS = 10.0
_TICK, _READY_TICK = 0.1, 0.4

log = logging.getLogger("mnemolog.launcher")


def cannot_start(home: Home, part: str, fault: str | None) -> str:
    return f"{part} cannot start: {fault}. The end of {home.log(part)}:\n{home.log_end(part)}"


def _pause(state: PartState) -> float:
    return _READY_TICK if state.phase == "ready" else _TICK


class Supervisor:
    """Until everything has been ready once, any fault sets `shutdown`. From then on, parts are restarted."""

    def __init__(
        self, home: Home, state: StackState, environ: Mapping[str, str], shutdown: threading.Event
    ) -> None:
        self._home = home
        self._state = state
        self._environ = environ
        self._shutdown = shutdown
        self._lock = threading.Lock()
        self._done: dict[str, bool] = {}
        self._unsaved = False
        self._closing = {True: threading.Event(), False: threading.Event()}  # For clients, and for the rest.
        self._threads: dict[bool, list[threading.Thread]] = {True: [], False: []}

    @property
    def started(self) -> bool:
        return self._state.started

    def start(self, parts: Sequence[PartSpec], steps: Sequence[SetupStep]) -> None:
        self._done = dict.fromkeys([each.name for each in parts] + [each.name for each in steps], False)
        with self._changing():
            self._state.parts = {
                each.name: PartState(port=each.port, stopping=each.stopping) for each in parts
            }
        for part in parts:
            self._threads[part.stopping.client].append(self._spawn(self._supervise, part))
        for step in steps:
            self._spawn(self._run_step, step)

    def close(self) -> None:
        with self._changing():
            self._state.closing = True
        for clients in (True, False):
            self._closing[clients].set()
            for thread in self._threads[clients]:
                thread.join()

    def fail(self, failure: str) -> None:
        log.error("%s", failure)
        if not self._shutdown.is_set():
            try:
                with self._changing():
                    self._state.failure = self._state.failure or failure
            finally:
                self._shutdown.set()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            self._state.started = bool(self._done) and all(self._done.values())
            try:
                write_private(self._home.state, self._state.model_dump_json(indent=1))
                self._unsaved = False
            except OSError as error:  # A full disk must not keep parts from being restarted or stopped.
                if not self._unsaved:
                    log.error("Cannot write %s: %s", self._home.state, error.strerror)
                self._unsaved = True

    def _spawn(self, work: Callable[..., None], subject: PartSpec | SetupStep) -> threading.Thread:
        def guarded() -> None:
            try:
                while not all(self._done.get(name, True) for name in subject.needs):
                    if self._shutdown.wait(0.02):
                        return
                work(subject)
            except Exception as error:
                log.exception("%s failed", subject.name)
                self.fail(f"{subject.name} failed: {error!r}. See {self._home.log('launcher')}.")

        thread = threading.Thread(target=guarded, name=subject.name, daemon=True)
        thread.start()
        return thread

    def _run_step(self, step: SetupStep) -> None:
        try:
            notice = step.run()
        except MnemologError as error:
            ends = [name for name in step.needs if name in self._state.parts]
            logs = "".join(
                f"\nThe end of {self._home.log(name)}:\n{self._home.log_end(name)}" for name in ends
            )
            self.fail(f"Cannot {step.purpose}. {error}{logs}")
            return
        log.info("Done: %s", step.purpose)
        with self._changing():
            self._state.notices += [notice] if notice else []
            self._done[step.name] = True

    def _supervise(self, part: PartSpec) -> None:
        state, closing = self._state.parts[part.name], self._closing[part.stopping.client]
        failures = 0
        while not self._shutdown.is_set():
            if self._home.stop_marker(part.name).exists():
                if state.phase != "stopped":
                    with self._changing():
                        state.phase, state.failed_starts, state.fault = "stopped", 0, None
                self._shutdown.wait(_TICK)
                continue
            began = time.monotonic()
            fault = self._run(part, state, closing)
            if fault is None:
                continue
            if not self.started and state.phase != "ready":
                self.fail(cannot_start(self._home, part.name, fault))
                return
            failures = 0 if time.monotonic() - began > STEADY_SECONDS else failures + 1
            pause = backoff(failures, first=0.25, most=30.0) if failures else 0.0
            log.warning("%s: %s. Restarting it in %.1f s", part.name, fault, pause)
            with self._changing():
                state.failed_starts += state.phase != "ready"
                state.phase, state.fault, state.restarts = "restarting", fault, state.restarts + 1
            resume = time.monotonic() + pause
            while time.monotonic() < resume and not self._home.stop_marker(part.name).exists():
                if self._shutdown.wait(_TICK):
                    return

    def _run(self, part: PartSpec, state: PartState, closing: threading.Event) -> str | None:
        """Runs the part once. Returns why it ended, or None if it was told to."""
        try:
            child = self._launch(part)
        except (OSError, MnemologError) as error:
            return str(error)
        process = identify(child.pid)
        try:
            with self._changing():
                state.phase, state.process = "starting", process
            deadline = time.monotonic() + START_SECONDS
            while not closing.wait(_pause(state)) and not self._home.stop_marker(part.name).exists():
                if (code := child.poll()) is not None:
                    return f"it ended with code {code}" if code >= 0 else f"it was ended by signal {-code}"
                if self._unsaved:
                    with self._changing():
                        pass
                if state.phase == "ready":
                    continue
                if part.is_ready():
                    log.info("%s is ready", part.name)
                    with self._changing():
                        state.phase, state.failed_starts, state.fault = "ready", 0, None
                        self._done[part.name] = True
                elif time.monotonic() > deadline:
                    return f"it was not ready after {START_SECONDS:.0f} s"
            if state.phase == "ready":
                with self._changing():
                    state.phase = "stopping"
            return None
        finally:
            if process:
                end(process, part.stopping.signals, part.stopping.grace)
            child.wait()

    def _launch(self, part: PartSpec) -> "subprocess.Popen[bytes]":
        # Otherwise that program's answers would be taken for the part's.
        if part.port and not is_free(part.port):
            raise OSError(f"another program listens on port {part.port}")
        part.before_start()
        with self._home.log(part.name).open("ab") as output:
            return subprocess.Popen(
                part.command,
                cwd=part.folder,
                env={**self._environ, **part.environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C reaches only the launcher, which stops the parts in order.
            )
