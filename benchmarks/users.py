"""What a new user costs as the users grow in number: CPU, and the memory of the whole stack.

    python -m benchmarks.users DATA [--users 800 4000 30000] [--sample 300] [--erasures N] [--plot FILE]

It starts a stack of its own. Each user has two consecutive turns of LoCoMo. At each size a sample of new
users comes in a call each, and another in bulk. Their cost is the CPU time of all of the stack's processes
until they have vectors, findings and a run of upkeep, less the time inside the encoder. The users in between
get random vectors and no findings, since embedding them would take most of the run.
"""

import argparse
import multiprocessing
import os
import re
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import count, cycle, islice
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks import datasets, footprint
from benchmarks.users_plot import plot
from mnemolog import Client
from mnemolog.infra.run_processors import run_worker
from mnemolog.infra.wiring import Wiring
from mnemolog.language.models.local import Encoder, LocalEmbedder
from tests.integration.harness import eventually, temporary_stack

LOADS = {"a call for each user": 1, "100 users to a call": 100}
FILL_USERS_A_CALL = 250
WARM_USERS = 100
# Of one tenant, so that asking costs the same at any size, which the status does not.
UNFINISHED = """
    SELECT EXISTS (
        SELECT FROM subjects s
        WHERE tenant = %(tenant)s AND NOT (
            coalesce((SELECT seq FROM cursors WHERE subject = s.id AND follower = %(embed)s), 0) >= memory_seq
            AND coalesce((SELECT seq FROM cursors WHERE subject = s.id AND follower = %(milvus)s), 0) >= seq
            AND coalesce((SELECT facts_seq FROM upkeep WHERE subject = s.id), 0) >= memory_seq))
"""


class EmbedWorker:
    """The real one, in place of the stack's, with a clock around its encoder."""

    def __init__(self, stack):
        context = multiprocessing.get_context("spawn")
        self.encoder_seconds, self.is_filling = context.Value("d"), context.Value("b")
        self.ready = stack.home / "benchmark-embed.ready"
        shared = stack.settings, self.ready, self.encoder_seconds, self.is_filling
        self.process = context.Process(target=_work, args=shared)

    @contextmanager
    def running(self):
        os.environ["MALLOC_ARENA_MAX"] = "2"  # as the stack gives its own workers
        self.process.start()
        try:
            eventually(self.ready.exists, 120)
            yield self
        finally:
            self.process.kill()
            self.process.join()


def _work(settings, ready, encoder_seconds, is_filling):
    run_one, embed, chance = Encoder.run_one, LocalEmbedder.embed, np.random.default_rng(0)

    def timed(*arguments):
        began = time.thread_time()
        outputs = run_one(*arguments)
        with encoder_seconds.get_lock():
            encoder_seconds.value += time.thread_time() - began
        return outputs

    def embed_or_draw(embedder, texts):
        if not is_filling.value:
            return embed(embedder, texts)
        return chance.standard_normal((len(texts), embedder.width), np.float32) / embedder.width**0.5

    Encoder.run_one, LocalEmbedder.embed = timed, embed_or_draw
    os.setsid()
    run_worker(settings, ["embed"], "embed", ready, None)


class Run:
    def __init__(self, stack, wiring, worker, corpora):
        self.stack, self.wiring, self.worker = stack, wiring, worker
        self.turns = cycle([turn for corpus in corpora for turn in corpus.turns])
        self.tenants, self.users = (f"tenant-{number}" for number in count()), 0

    def fill(self, until):
        if until > self.users:
            with self._tenant() as (tenant, client):
                self._add_filler(tenant, client, until - self.users)

    def measure(self, users, users_a_call):
        """Each part's milliseconds for a user."""
        with self._tenant() as (tenant, client):
            before = self._cpu_seconds()
            self._add(tenant, client, users, users_a_call)
            after = self._cpu_seconds()
        return {part: 1000 * (after[part] - before[part]) / users for part in after}

    def erase(self, users):
        """Adds that many, and erases them by a call each. Gives the seconds, and Lite's compactions."""
        with self._tenant() as (tenant, client):
            self._add_filler(tenant, client, users)
            began, before = time.monotonic(), self._compactions()
            for number in range(users):
                client.erase(user_id=f"user-{number}", wait=False)
            while self.wiring.keyring.ledger.open_ids():
                time.sleep(0.5)
        return time.monotonic() - began, self._compactions() - before

    def megabytes(self):
        own = psutil.Process(self.worker.process.pid).memory_full_info().pss / 1e6
        return footprint.megabytes(self.stack) + Counter(embed=own)

    def _cpu_seconds(self):
        own = sum(psutil.Process(self.worker.process.pid).cpu_times()[:2]) - self.worker.encoder_seconds.value
        return footprint.cpu_seconds(self.stack) + Counter(embed=own)

    @contextmanager
    def _tenant(self):
        tenant = next(self.tenants)
        with Client(self.stack.url, self.stack.key(tenant, role="admin"), timeout=300) as client:
            yield tenant, client

    def _compactions(self):
        page = httpx.get(f"http://127.0.0.1:{self.stack.state.parts['sinks'].port}", trust_env=False).text
        return int(float(re.search(r"^mnemolog_milvus_compactions_total (.+)", page, re.MULTILINE)[1]))

    def _add_filler(self, tenant, client, users):
        client.set_policy({"perception": {"reader": False}})
        self.worker.is_filling.value = True
        self._add(tenant, client, users, FILL_USERS_A_CALL)
        self.worker.is_filling.value = False

    def _add(self, tenant, client, users, users_a_call):
        for first in range(0, users, users_a_call):
            names = [f"user-{number}" for number in range(first, min(first + users_a_call, users))]
            events = [turn.event(name) | {"time": None} for name in names for turn in islice(self.turns, 2)]
            outcomes = client.send(events, wait=True)
            assert all(outcome.status != "accepted" for outcome in outcomes), "Ingest is too far behind."
        self.users += users
        space = self.wiring.spaces.active()
        wanted = {"tenant": tenant, "embed": space.embed_follower, "milvus": space.milvus_follower}
        with self.wiring.database.connection() as connection:

            def unfinished():
                return connection.execute(UNFINISHED, wanted).fetchone()[0]

            # A turn's findings are in Kafka before its vector is stored, and then make more work.
            while unfinished() or self.wiring.stores.undecided() or unfinished():
                time.sleep(0.5 + users / 10_000)
        # Milvus Lite would otherwise write these rows' files in the next sample's time.
        self.wiring.vector_index.flush()
        time.sleep(1)


def measure_sizes(run, sizes, sample):
    """Each load's milliseconds for a user, by size. The two samples lie on either side of it."""
    costs, began = {load: {} for load in LOADS}, time.monotonic()
    run.measure(min(WARM_USERS, sample), 1)
    for size in sizes:
        run.fill(size - sample)
        print(f"At {size:,} users, after {time.monotonic() - began:.0f} s")
        for load, users_a_call in LOADS.items():
            parts = run.measure(sample, users_a_call)
            costs[load][size] = sum(parts.values())
            footprint.show(f"  CPU for a new user in µs, {load}", parts, 1000)
        footprint.show("  Memory in MB", run.megabytes())
    for load, own in costs.items():
        figures = (f"{ms:.1f} ms at {size:,} ({ms / own[sizes[0]]:.2f})" for size, ms in own.items())
        print(f"{load}: {', '.join(figures)}", flush=True)
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--users", type=int, nargs="+", default=[800, 4_000, 30_000])
    parser.add_argument("--sample", type=int, default=300, help="new users for each load, at each size")
    parser.add_argument("--erasures", type=int, default=0, help="users to erase in a burst at the end")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    corpora = datasets.locomo(options.data)
    with temporary_stack() as stack:
        stack.stop("embed")
        with closing(Wiring(stack.settings)) as wiring, EmbedWorker(stack).running() as worker:
            run = Run(stack, wiring, worker, corpora)
            costs = measure_sizes(run, sorted(options.users), options.sample)
            if options.plot:
                options.plot.write_text(plot(costs), encoding="utf-8")
            if options.erasures:
                seconds, compactions = run.erase(options.erasures)
                print(f"{options.erasures:,} erasures: {seconds:.0f} s, {compactions} compactions")


if __name__ == "__main__":
    main()
