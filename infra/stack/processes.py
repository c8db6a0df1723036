"""Names a process so that a later one with the same pid is never mistaken for it, and ends it."""

import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from signal import SIGKILL, SIGTERM

import psutil
from pydantic import BaseModel


class Process(BaseModel, frozen=True):
    pid: int
    started: str

    @property
    def alive(self) -> bool:
        return identify(self.pid) == self

    def send(self, signal: int) -> None:
        with suppress(psutil.NoSuchProcess):
            if self.alive:
                psutil.Process(self.pid).send_signal(signal)

    def descendants(self) -> list["Process"]:
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(self.pid).children(recursive=True) if self.alive else []
            return [found for child in children if (found := identify(child.pid))]
        return []


def identify(pid: int) -> Process | None:
    """None if it has ended, even if its parent has not noticed yet."""
    try:
        if sys.platform == "linux":
            # psutil gives the start by the wall clock, which moves when the clock is set.
            status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            # A process whose first thread has ended shows as a zombie while the others hold its ports.
            ended = status[0] in (b"Z", b"X") and int(status[17]) <= 1
            started = f"{boot}/{int(status[19])}"
        else:
            process = psutil.Process(pid)
            # The hash is of the pid and the start as the kernel has it. `create_time()` follows the clock.
            ended, started = process.status() == psutil.STATUS_ZOMBIE, str(hash(process))
    except (OSError, psutil.Error):
        return None
    return None if ended else Process(pid=pid, started=started)


def wait_gone(processes: Iterable[Process], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    for process in processes:
        while process.alive:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True


def end(process: Process, signals: Sequence[int] = (SIGTERM,), grace: float = 10.0) -> None:
    """Gives it `grace` seconds after each signal, then kills it and whatever it started."""
    family = {process, *process.descendants()}
    for signal in signals:
        process.send(signal)
        if wait_gone([process], grace):
            break
        family.update(process.descendants())
    for member in family:
        member.send(SIGKILL)
    wait_gone(family, 10.0)
