"""The real ingest worker, with faults that only its own process can time, and guards that can be turned off.

    python -m tests.chaos.worker READY_FILE [event-ids | compare-and-swap | fence]

SIGUSR1: it dies between its next commit and the acknowledgement. SIGUSR2: it stalls, for a while, between
opening each batch and locking its subjects.
"""

import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from mnemolog.cli.servers import worker
from mnemolog.compliance import append
from mnemolog.perception.guard.redaction import Redactor
from mnemolog.stream_processors.ingest import commit
from mnemolog.stream_processors.ingest.processor import Ingest

STALL_SECONDS, STALLS = 4, 2
armed = {signal.SIGUSR1: 0, signal.SIGUSR2: 0}
handle, lock_subjects = Ingest.handle, commit.lock_subjects
turned_off = sys.argv[2] if len(sys.argv) > 2 else None


def handle_then_die(self, batch):
    handle(self, batch)
    if armed[signal.SIGUSR1]:
        os.kill(os.getpid(), signal.SIGKILL)


def stall_then_lock(connection, tenants):
    if armed[signal.SIGUSR2]:
        armed[signal.SIGUSR2] -= 1
        time.sleep(STALL_SECONDS)
    heads = lock_subjects(connection, tenants)
    return (
        {id: replace(head, fenced_at=None) for id, head in heads.items()} if turned_off == "fence" else heads
    )


Ingest.handle, commit.lock_subjects = handle_then_die, stall_then_lock
if turned_off == "event-ids":
    append.find_logged = lambda *_: {}
if turned_off == "compare-and-swap":
    Redactor.event = lambda _, event: event.model_copy(update={"expected_version": None})
for number in armed:
    signal.signal(number, lambda number, _: armed.update({number: STALLS}))
worker(["ingest"], ready_file=Path(sys.argv[1]))
