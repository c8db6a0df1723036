"""Answers a recall. `Recall.recall` is the whole read path, in order."""

import os
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from mnemolog.recall import prompt
from mnemolog.recall.cache.subjects import CachedSubject, SubjectCache
from mnemolog.recall.optional_models import OptionalModels
from mnemolog.recall.query import Progress, Query, Sizes
from mnemolog.recall.ranking.results import Hit
from mnemolog.recall.search import hybrid, preload, recent
from mnemolog.recall.search.candidates import Candidates
from mnemolog.recall.search.vector_search import VectorSearch
from mnemolog.schemas.access import Credential
from mnemolog.schemas.memory import Memory, TimeAnchor
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import Recalled, RecallRequest, Trace
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks import metrics
from mnemolog.sinks.cache.turns import TurnCache
from mnemolog.sinks.keyring.subjects import Subjects
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.subjects import read_subjects

# Called after each recall with the subjects that were searched, the users' and then the tenant's own. Each
# has the id and version of its memories that the context gave.
Audit = Callable[[Credential, Mapping[Subject, list[tuple[str, int]]], RecallRequest, Recalled], None]


@dataclass(frozen=True, slots=True)
class Recall:
    """Safe to share between threads. The caller has checked that the credential may read these users."""

    database: Database
    subjects: Subjects
    policy_of: Callable[[str], Policy]
    cache: SubjectCache
    turn_cache: TurnCache
    vectors: VectorSearch
    models: OptionalModels
    audit: Audit
    clock: Callable[[str], datetime]  # by tenant
    sizes: Sizes = Sizes()  # noqa: RUF009

    def recall(self, credential: Credential, request: RecallRequest) -> Recalled:
        tenant = credential.tenant
        query = Query.of(
            request, credential.audiences, self.policy_of(tenant), self.clock(tenant), self.sizes
        )
        progress, flow = Progress(query), preload.flow_entered(query)
        wants_recent = request.level == "L1" or (request.level is None and query.cues.just_now and not flow)
        # Begun now, so that the embedder works while Postgres does.
        early = query.cues.text and not (wants_recent or query.rewrite)
        embedding = self.vectors.embed(query) if early else None
        seqs = self._unfenced(tenant, request)
        progress.step("fence", source="postgres")

        contents, level, rewritten = prompt.Contents(), "L2", None
        user = next((one for one in seqs if one.user_id is not None and len(request.users) == 1), None)
        if user and not query.looks_back and (wants_recent or request.session_id):
            contents.turns = recent.read_turns(
                query, progress, self.database, self.turn_cache, user, seqs[user]
            )
        hits = recent.answer_from(contents.turns, query) if wants_recent else []
        if hits or request.level == "L1":
            level = "L1"
        elif query.rewrite and query.cues.text and seqs:
            rewritten = self.models.rewrite(query, progress, contents.turns)
            query = query.reworded(rewritten) if rewritten else query

        subjects = self._candidates(query, progress, seqs)

        @cache  # the search calls it while it waits, unless it has nothing to wait for
        def read_standing() -> None:
            if query.max_tokens and len(request.users) == 1:
                contents.standing = standing = preload.standing(query, subjects)
                progress.step("profile", len(standing.profile) + len(standing.defaults))

        contents.evidence = hits
        if level != "L1" and query.cues.text:
            embedding = embedding or self.vectors.embed(query)
            query = hybrid.with_year(query, subjects)
            hits, contents.evidence, contents.absence = hybrid.search(
                query, progress, subjects, embedding, self.vectors, self.models, meanwhile=read_standing
            )
        read_standing()
        if flow is not None:
            level = "L3"
            contents.flow = preload.flow_memories(
                query, self.database, subjects, query.policy.recall.flows[flow]
            )
            progress.step("flow", len(contents.flow))
            hits = preload.needed_first(contents.flow, hits, request.top_k)
            contents.evidence = preload.needed_first(contents.flow, list(contents.evidence), request.top_k)
            contents.absence = None
        contents.corrected = {id for own in subjects for id in own.corrected()}
        context = prompt.render(contents, query, query.max_tokens)
        progress.step("context")

        answer = Recalled(
            id=os.urandom(16).hex(),
            memories=[_public(hit, query, contents.corrected) for hit in hits],
            context=context.text,
            summary=self.models.summarize(query, progress, hits) if request.summarize and hits else None,
            degraded=progress.degraded,
        )
        if request.explain:
            period = query.cues.period
            answer.trace = Trace(
                level=level,
                steps=progress.steps,
                flow=flow,
                threshold=query.threshold,
                rewritten=rewritten,
                cues=query.cues.names(),
                period=period and TimeAnchor(start=period.start, end=period.end),
            )
        for subject in seqs:
            self.cache.account(subject.id)
        metrics.recalls.labels(
            "degraded" if set(answer.degraded) - {"vectors"} else "hit" if hits else "empty"
        ).inc()
        given: dict[Subject, list[tuple[str, int]]] = {subject: [] for subject in seqs}
        for hit in context.given:
            given[hit.subject].append((hit.record.id, hit.record.version))
        self.audit(credential, given, request, answer)
        return answer

    def close(self) -> None:
        self.vectors.close()
        self.models.close()
        self.turn_cache.close()

    def _unfenced(self, tenant: str, request: RecallRequest) -> dict[Subject, int]:
        """The `memory_seq` of each user's subject, then of the tenant's, less the unknown and fenced."""
        found = (self.subjects.find(tenant, user_id) for user_id in (*request.users, None))
        subjects = [subject for subject in found if subject is not None]
        with self.database.connection() as connection:
            rows = read_subjects(connection, [subject.id for subject in subjects])
        seqs = {}
        for subject in subjects:
            row = rows.get(subject.id)
            if row is not None and row.fenced_at is None:
                seqs[subject] = row.memory_seq
            else:
                self.cache.drop(subject.id)
        return seqs

    def _candidates(self, query: Query, progress: Progress, seqs: dict[Subject, int]) -> list[Candidates]:
        started, subjects, warm = time.monotonic(), [], True
        for subject, seq in seqs.items():
            if query.request.cache:
                metrics.cache_reads.labels("index", "hit" if subject.id in self.cache else "miss").inc()
            cached = self.cache.of(subject) if query.request.cache else CachedSubject(uses_snapshot=False)
            table, was_current = cached.refresh(self.database, subject, seq, query.sizes.cached_records)
            subjects.append(Candidates(self.database, query, subject, cached, table))
            warm &= was_current
        # Loading a large subject is no reason to give up on Milvus.
        progress.extend(time.monotonic() - started)
        count = sum(int(own.eligible.sum()) for own in subjects)
        progress.step("index", count, "process" if warm else "postgres")
        return subjects


def _public(hit: Hit, query: Query, corrected: Collection[str]) -> Memory:
    return hit.record.public(
        hit.subject.user_id,
        query.moment,
        score=hit.score,
        explanation=hit.explanation,
        corrected_later=hit.record.id in corrected or None,
    )
