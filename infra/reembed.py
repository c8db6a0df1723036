"""Changes the embedding model with no downtime. Every step can be repeated, so a second run takes it up."""

import time
from collections.abc import Callable, Mapping

from mnemolog.infra.wiring import Wiring
from mnemolog.schemas.access import DEFAULT_TENANT
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable, SetupRequired
from mnemolog.sinks.postgres import spaces
from mnemolog.sinks.postgres.acts import host_operator, record_act
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.subjects import live_subjects, read_cursors, read_subjects, touch_subjects
from mnemolog.sinks.postgres.vectors import count_live_subjects

# Few enough subjects that a live write's vector waits for about one turn of the embedder.
_SUBJECTS_AT_ONCE = 16
_POLL_SECONDS = 0.1
_NUDGE_SECONDS = 10.0
# A service looks for new spaces every two seconds, and then loads the model.
_WARM_SECONDS = 5.0
# For every process to learn of the change, and for recalls that began before it to end.
_GRACE_SECONDS = spaces.REFRESH_SECONDS + 2.0

# Called with the subjects that are done, and their total.
Progress = Callable[[int, int], None]


def reembed_all(
    wiring: Wiring, model: str, url: str | None, patience: float, progress: Progress
) -> EmbeddingSpace:
    """`patience` is how many seconds the workers may make no progress."""
    database = wiring.database
    # 1. Try the model here, where its failure can be shown. That also puts it in the cache.
    width = wiring.embedders.get(model, url).embed(["ready"]).shape[1]
    known = wiring.spaces.all(fresh=True)
    if not known:
        raise SetupRequired("Nothing is embedded yet. Set embedder.model, and start the stack.")
    if any(space.model == model and space.width != width for space in known):
        raise InvalidRequest(f"{model} now gives vectors of another width. Serve it under a new name.")
    # 2. Add its space. From here on, every change is embedded by both models. An abandoned one goes first.
    _drop_all_but(wiring, {known[0].model, model})
    with database.connection() as connection:
        spaces.add_space(connection, model, url, width)
        total = count_live_subjects(connection)
    space = next(space for space in wiring.spaces.all(fresh=True) if space.model == model)
    if not space.active:
        record_act(database, host_operator(DEFAULT_TENANT), "reembed.start", model=model)
        # 3. Fill it with what was there before.
        started, done = time.monotonic(), 0
        for ids in live_subjects(database, _SUBJECTS_AT_ONCE):
            progress(done, max(done, total))
            _fill(database, space, ids, patience)
            done += len(ids)
        progress(done, done)
        time.sleep(0 if url else max(0.0, started + _WARM_SECONDS - time.monotonic()))
        # 4. Switch, in one statement. 5. Drop the old space once nothing can be reading it.
        with database.connection() as connection:
            spaces.activate_space(connection, space)
        record_act(database, host_operator(DEFAULT_TENANT), "reembed.finish", model=model, subjects=done)
        time.sleep(_GRACE_SECONDS)
    _drop_all_but(wiring, {model})
    return space


def cancel_reembed(wiring: Wiring) -> list[str]:
    """Gives up a re-embedding that has not finished, and names its model."""
    known = wiring.spaces.all(fresh=True)
    return _drop_all_but(wiring, {space.model for space in known if space.active})


def _fill(database: Database, space: EmbeddingSpace, ids: list[str], patience: float) -> None:
    """Waits only for what these subjects have now: under live traffic, something is always pending."""
    with database.connection() as connection:
        targets = {id: row.memory_seq for id, row in read_subjects(connection, ids).items()}
    _await(database, space.embed_follower, targets, patience)
    with database.connection() as connection:
        targets = {id: row.seq for id, row in read_subjects(connection, ids).items()}
    _await(database, space.milvus_follower, targets, patience)


def _await(database: Database, follower: str, targets: Mapping[str, int], patience: float) -> None:
    last: dict[str, int] = {}
    moved_at, nudge_at = time.monotonic(), 0.0
    while True:
        with database.connection() as connection:
            live = [id for id, row in read_subjects(connection, targets).items() if row.fenced_at is None]
            cursors = read_cursors(connection, follower, live)
            behind = {id: seq for id, seq in cursors.items() if seq < targets[id]}
            if not behind:
                return
            if behind != last:
                last, moved_at = behind, time.monotonic()
            if time.monotonic() > nudge_at:
                touch_subjects(connection, behind)
                nudge_at = time.monotonic() + _NUDGE_SECONDS
        if time.monotonic() - moved_at > patience:
            raise ServiceUnavailable(
                f"The {follower.partition('/')[0]} worker made no progress for {patience:.0f} s; see its "
                "log. The old model is still in use. Run this again to go on, or with --cancel to give up."
            )
        time.sleep(_POLL_SECONDS)


def _drop_all_but(wiring: Wiring, models: set[str]) -> list[str]:
    """Postgres first: a collection whose space is gone is written no more, and a second run finds it."""
    doomed = [space for space in wiring.spaces.all(fresh=True) if space.model not in models]
    for space in doomed:
        with wiring.database.connection() as connection:
            spaces.drop_space(connection, space)
    if doomed:
        # A write that was under way may have landed since.
        time.sleep(spaces.REFRESH_SECONDS)
    collections = wiring.vector_index.spaces()
    kept = {space.id for space in wiring.spaces.all(fresh=True)}
    for id in set(collections) - kept:
        wiring.vector_index.drop(id)
    for space in doomed:
        with wiring.database.connection() as connection:
            spaces.drop_space(connection, space)
    return [space.model for space in doomed]
