"""Clients run through seeded faults, and the checker holds their history against the promises.

CHAOS_SEED, CHAOS_EVENTS, CHAOS_USERS and CHAOS_FAULTS size the run. CHAOS_ONLY names the faults to draw
from, and CHAOS_EXCEPT those to leave out. A run that fails keeps its home, with the history beside it.
"""

import os
import random
import shutil
import subprocess
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import orjson
import pytest

from mnemolog.compliance.recovery.positions import send_fillers
from mnemolog.infra.wiring import Wiring
from tests.chaos.checker import check
from tests.chaos.disk import SmallDisk
from tests.chaos.ending import Inspection
from tests.chaos.faults import HEAVY, QUICK, SLOW, Faults, plan
from tests.chaos.workload import Workload
from tests.integration.harness import Stack, eventually

pytestmark = pytest.mark.timeout(7200)


def named(variable):
    names = list(filter(None, os.environ.get(variable, "").split(",")))
    assert set(names) <= {*QUICK, *SLOW, *HEAVY}, f"{variable} names a fault that there is not"
    return names


SEED = int(os.environ.get("CHAOS_SEED", 1))
KINDS = [kind for kind in named("CHAOS_ONLY") or (*QUICK, *SLOW, *HEAVY) if kind not in named("CHAOS_EXCEPT")]


class Mend(NamedTuple):
    anomaly: str  # that shows without it
    faults: list[str]
    parts: tuple[str, ...] = ()  # that must start again to lose it
    statements: tuple[str, ...] = ()  # that take away Postgres's part in it


# See site/sitecustomize.py. The restore of the last one puts right what the one before leaves.
MENDS = {
    "shared-head": Mend("stale read", ["kill a service process"], ("service",)),
    "findings-first": Mend("finding lost", ["kill embed"], ("embed",)),
    "valkey-refill": Mend("cache differs", ["damage valkey", "lose valkey"], ("sinks",)),
    "milvus-bytes": Mend("bytes left", ["lose valkey"], ("sinks",)),
    "milvus-refill": Mend("diverged", ["lose milvus"], ("sinks",)),
    "delete-topic": Mend("unpurged", ["erase without connect"], ("sinks",)),
    "disk-check": Mend("health lied", ["full disk"], ("service",)),
    "ledger": Mend("brought back", ["restore"]),
    "new-offsets": Mend("lost", ["lose kafka", "restore"]),
}
# See worker.py.
GUARDS = {
    "compare-and-swap": Mend("stale swap won", ["cut after commit"] * 3),
    "event-ids": Mend(
        "applied twice",
        ["cut after commit"] * 3,
        statements=("ALTER TABLE log DROP CONSTRAINT log_subject_event_hash_key",),
    ),
    "fence": Mend("brought back", ["stall"] * 2, statements=("DROP FUNCTION refuse_past_fence CASCADE",)),
}


class Rig(NamedTuple):
    stack: Stack
    disk: SmallDisk | None
    folder: Path  # on the real disk


@pytest.fixture(scope="module")
def rig(tmp_path_factory, request):
    """Always a stack of its own: the last tests leave its schema without its guards."""
    folder, failed_before = tmp_path_factory.mktemp("chaos"), request.session.testsfailed
    disk = SmallDisk(folder / "disk") if "full disk" in KINDS else None
    paths = [str(Path(__file__).with_name("site")), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {"PYTHONPATH": os.pathsep.join(paths), "MNEMOLOG_SERVICE_PROCESSES": "2"}
    stack = Stack((disk.folder if disk else folder) / "home", env)
    try:
        stack.start()
        yield Rig(stack, disk, folder)
    finally:
        stack.stop()
        if request.session.testsfailed == failed_before and not (folder / "unfinished").exists():
            shutil.rmtree(stack.home)
        else:
            if disk:
                subprocess.run(["cp", "-a", "--sparse=always", stack.home, folder], check=False)
            print(f"\nThe home and the history are kept in {folder}")
        if disk:
            disk.close()


def run(rig, tenant, events, faults, users=40, patience=120, turned_off=None, warm=False):
    """Gives the anomalies."""
    stack, chance, began = rig.stack, random.Random(SEED), time.monotonic()
    history = rig.folder / f"{tenant}.jsonl"
    (rig.folder / "unfinished").touch()

    def log(what):
        print(f"{time.monotonic() - began:5.0f} s  {what}", flush=True)
        steps.append({"step": what, "start": time.monotonic(), "clock": time.time()})

    with closing(Wiring(stack.settings)) as wiring:
        workload, steps, anomalies = Workload(stack, tenant, wiring, SEED, users), [], []
        try:
            with Faults(stack, rig.disk, wiring, workload, chance, patience, turned_off) as causes:
                workload.start()
                if warm:  # so that one fault finds something of each kind to harm
                    eventually(
                        lambda: sum(bool(e.secrets["vector"]) for e in [*workload.erased.values()]) > 2, 120
                    )
                for kind in faults:
                    workload.allow(-(-events // len(faults)))
                    time.sleep(chance.uniform(0.2, 1.2))
                    log(kind)
                    causes.cause(kind)
                log("finish")
                eventually(lambda: any((c.kind, c.result) == ("swap", "done") for c in workload.calls), 300)
                workload.finish()
                ending = Inspection(stack, wiring, tenant, workload, patience).read(log)
            anomalies = causes.seen + workload.seen + check(workload.calls, ending)
        finally:
            workload.abandon()
            erased = [
                {"user": user, "subject": e.subject, "erasure": e.erasure}
                for user, e in [*workload.erased.items()]
            ]
            lines = [
                *({"anomaly": each} for each in anomalies),
                *steps,
                *erased,
                *map(asdict, [*workload.calls]),
            ]
            history.write_bytes(b"".join(orjson.dumps(line) + b"\n" for line in lines))
    results = Counter((call.kind, call.result) for call in workload.calls)
    print(", ".join(f"{count:,} {kind} {result}" for (kind, result), count in sorted(results.items())))
    print(f"Seed {SEED}: {len({call.user for call in workload.calls}):,} users, {len(faults)} faults")
    for kind, count in Counter(kind for kind, _ in anomalies).items():
        print(f"{count:,} times {kind}, first at {dict(anomalies[::-1])[kind]}")
    log(f"{len(anomalies):,} anomalies")
    assert results["write", "done"] >= events and all(
        results[kind, "done"] for kind in ("swap", "say", "erase")
    )
    (rig.folder / "unfinished").unlink()
    return anomalies


def test_the_promises_hold(rig):
    events, count = int(os.environ.get("CHAOS_EVENTS", 100_000)), int(os.environ.get("CHAOS_FAULTS", 50))
    users = int(os.environ.get("CHAOS_USERS", max(40, events // 60)))
    assert run(rig, "chaos", events, plan(count, KINDS, random.Random(SEED)), users)[:20] == []


@contextmanager
def without(stack, name):
    switch = stack.home / "run" / "without"
    switch.write_text(name)
    try:
        stack.kill(*MENDS[name].parts)
        yield
    finally:
        switch.unlink(missing_ok=True)
    if MENDS[name].parts:
        stack.kill(*MENDS[name].parts)
    else:
        stack.stop()
        stack.start()


def without_a_mend(rig, name):
    if name == "new-offsets":  # A topic with a long past, so that the new one does not soon pass its offsets.
        with closing(Wiring(rig.stack.settings)) as wiring:
            kafka = wiring.stores.kafka
            send_fillers(wiring.stores, [*kafka.offsets(kafka.topics.events)] * 1_000)
    with without(rig.stack, name):
        return run(rig, f"without-{name}", 300, MENDS[name].faults, patience=12, warm=True)


def without_a_guard(rig, name):
    rig.stack.stop("ingest")
    with closing(Wiring(rig.stack.settings)) as wiring, wiring.database.connection() as connection:
        for statement in GUARDS[name].statements:
            connection.execute(statement)
    # Whether a fault meets the moment in which the guard matters is up to chance.
    for number in range(4):
        yield from run(rig, f"without-{name}-{number}", 600, GUARDS[name].faults, turned_off=name)


@pytest.mark.parametrize(
    "name", [name for name, mend in (MENDS | GUARDS).items() if {*mend.faults} <= {*KINDS}]
)
def test_the_checker_notices_a_safeguard_that_is_off(rig, name):
    anomalies = (without_a_mend if name in MENDS else without_a_guard)(rig, name)
    assert any(kind == (MENDS | GUARDS)[name].anomaly for kind, _ in anomalies)
