"""Answers a recall: chooses its level, gathers the memories, and writes the context."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from mnemolog.recall import context, preloading, recent, searching
from mnemolog.recall.cues import Cues, read_cues
from mnemolog.recall.holdings import Holding
from mnemolog.recall.indexes import Index, Indexes
from mnemolog.recall.nearness import Nearness
from mnemolog.recall.optional_models import Assistance
from mnemolog.recall.ordering import Hit
from mnemolog.recall.probe import Probe
from mnemolog.recall.run import Run
from mnemolog.schemas.access import Credential
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import Recalled, RecallRequest, Trace
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks import metrics
from mnemolog.sinks.cache.turns import TurnCache
from mnemolog.sinks.keyring.subjects import Subjects
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.subjects import read_subjects

# Called after each recall, with the subjects that were searched: the users', then the tenant's own.
Audit = Callable[[Credential, Sequence[Subject], RecallRequest, Recalled], None]


@dataclass(frozen=True, slots=True)
class Recall:
    """Safe to share between threads. The caller has checked that the credential may read these users."""

    database: Database
    subjects: Subjects
    policy_of: Callable[[str], Policy]
    indexes: Indexes
    turn_cache: TurnCache
    nearness: Nearness
    assistance: Assistance
    audit: Audit
    clock: Callable[[str], datetime]  # by tenant

    def recall(self, credential: Credential, request: RecallRequest) -> Recalled:
        run = Run(credential, request, self.policy_of(credential.tenant), self.clock(credential.tenant))
        cues = read_cues(request.query, run.asked_at)
        flow = preloading.flow_entered(run, cues)
        at_once = request.level == "L1" or (request.level is None and cues.just_now and flow is None)
        # Begun now, so that the embedder works while Postgres does.
        probe = self._probe(run, cues) if cues.text and not (at_once or run.rewrite) else None
        seqs = self._present(run)
        contents, level, rewritten = context.Contents(), "L2", None

        user = next((subject for subject in seqs if subject.user_id is not None), None)
        if user and len(request.users) == 1 and not run.travels and (at_once or request.session_id):
            contents.turns = recent.recent_turns(run, self.database, self.turn_cache, user, seqs[user])
        hits = recent.answer_from(contents.turns, cues, run) if at_once else []
        if hits or request.level == "L1":
            level = "L1"
        elif run.rewrite and cues.text and seqs:
            rewritten = self.assistance.rewrite(run, cues.text, contents.turns)
            cues = read_cues(rewritten, run.asked_at) if rewritten else cues

        holdings = self._holdings(run, seqs, cues)
        budget = run.policy.max_tokens if request.max_tokens is None else request.max_tokens
        if budget and len(request.users) == 1:
            contents.profile, contents.handoff = preloading.profile_of(run, holdings)
        if level != "L1" and cues.text:
            probe = probe or self._probe(run, cues)
            hits = searching.search(run, holdings, cues, probe, self.assistance)
        if flow is not None:
            level = "L3"
            contents.flow = preloading.preload(run, self.database, holdings, run.policy.flows[flow])
            hits = _needed_first(contents.flow, hits, request.top_k)
        contents.evidence = hits
        written = context.render(contents, run, budget)
        run.step("context")

        answer = Recalled(
            id=os.urandom(16).hex(),
            memories=[_public(hit, run) for hit in hits],
            context=written,
            summary=self.assistance.summarize(run, cues.text, hits) if request.summarize and hits else None,
            degraded=run.degraded,
        )
        if request.explain:
            named = cues.names()
            answer.trace = Trace(
                level=level,
                steps=run.steps,
                flow=flow,
                threshold=run.threshold,
                rewritten=rewritten,
                cues=named,
            )
        for subject in seqs:
            self.indexes.account(subject.id)
        metrics.recalls.labels("degraded" if run.degraded else "hit" if hits else "empty").inc()
        self.audit(credential, list(seqs), request, answer)
        return answer

    def close(self) -> None:
        self.nearness.close()
        self.assistance.close()
        self.turn_cache.close()

    def _probe(self, run: Run, cues: Cues) -> Probe | None:
        query = self.nearness.begin(run, cues.text)
        return Probe(self.nearness, run, query) if query else None

    def _present(self, run: Run) -> dict[Subject, int]:
        """The `memory_seq` of each user's subject, then of the tenant's, less the unknown and fenced."""
        found = (self.subjects.find(run.credential.tenant, user_id) for user_id in (*run.request.users, None))
        subjects = [subject for subject in found if subject is not None]
        with self.database.connection() as connection:
            heads = read_subjects(connection, [subject.id for subject in subjects])
        seqs = {}
        for subject in subjects:
            head = heads.get(subject.id)
            if head is not None and head.fenced_at is None:
                seqs[subject] = head.memory_seq
            else:
                self.indexes.drop(subject.id)
        run.step("fence", source="postgres")
        return seqs

    def _holdings(self, run: Run, seqs: dict[Subject, int], cues: Cues) -> list[Holding]:
        past = cues.past if run.request.include_superseded is None else run.request.include_superseded
        started, holdings, warm = time.monotonic(), [], True
        for subject, seq in seqs.items():
            known = subject.id in self.indexes
            index = self.indexes.of(subject) if run.request.cache else Index()
            table, held = index.current(self.database, subject, seq)
            holdings.append(Holding(self.database, run, subject, index, table, past and not run.travels))
            warm &= held
            if run.request.cache:
                metrics.cache_reads.labels("index", "hit" if known else "miss").inc()
        # Loading a large subject is no reason to give up on Milvus.
        run.extend(time.monotonic() - started)
        run.step(
            "index", sum(int(one.part.eligible.sum()) for one in holdings), "process" if warm else "postgres"
        )
        return holdings


def _needed_first(needed: Sequence[Hit], found: list[Hit], top_k: int) -> list[Hit]:
    """A third of the places is kept for what the query finds. The context has the rest of the flow's."""
    preloaded = {hit.identity for hit in needed}
    order = {hit.identity: rank for rank, hit in enumerate(found)}
    others = [hit for hit in found if hit.identity not in preloaded]
    first = sorted(needed, key=lambda hit: order.get(hit.identity, top_k))[
        : top_k - min(top_k // 3, len(others))
    ]
    return [*first, *others][:top_k]


def _public(hit: Hit, run: Run) -> Memory:
    memory = hit.record.public(hit.subject.user_id, run.moment)
    memory.score, memory.explanation = hit.score, hit.explanation
    return memory
