-- Columns named `sealed` or `outcome` are ciphertext under the subject's key, and columns named
-- `*_hash` or `terms` are hashes keyed by it. The key is in the keyring, never here.

-- One row a subject. Every writer locks it, in id order. Debezium publishes this table alone, so a
-- transaction costs one change record for each subject, and a snapshot names every subject.
CREATE TABLE subjects (
    id           uuid PRIMARY KEY,
    tenant       text NOT NULL,
    seq          bigint NOT NULL DEFAULT 0,   -- raised by every change to a memory or a vector
    memory_seq   bigint NOT NULL DEFAULT 0,   -- the seq of the last change to a memory
    last_number  integer NOT NULL DEFAULT 0,
    log_position bigint NOT NULL DEFAULT 0,
    chain_head   bytea NOT NULL DEFAULT '',
    fenced_at    timestamptz,                 -- the erasure fence: nothing is read or written after it
    erasure_id   uuid                         -- the erasure marker, on which the sinks purge
) PARTITION BY HASH (id);

-- The log: one row an event, append-only and hash-chained within its subject.
CREATE TABLE log (
    subject     uuid NOT NULL,
    position    bigint NOT NULL,
    event_hash  bytea NOT NULL,               -- of the event's id: it makes a resend harmless
    body_hash   bytea NOT NULL,               -- of its fields: it tells a resend from a reused id
    recorded_at timestamptz NOT NULL,
    credential  text NOT NULL,
    agent       text NOT NULL,
    op          text NOT NULL,                -- 'event', or a command's name
    status      text NOT NULL,
    outcome     bytea NOT NULL,
    digests     bytea NOT NULL,               -- SHA-256 of the payload's ciphertext, then of each change
    hash        bytea NOT NULL,
    PRIMARY KEY (subject, position),
    UNIQUE (subject, event_hash)
) PARTITION BY HASH (subject);

-- The event as it came. A deletion removes the row; the chain keeps its digest.
CREATE TABLE payloads (
    subject      uuid NOT NULL,
    position     bigint NOT NULL,
    session_hash bytea,
    sealed       bytea NOT NULL,
    PRIMARY KEY (subject, position)
) PARTITION BY HASH (subject);

-- What each event decided: a memory's whole record, as the event left it.
CREATE TABLE changes (
    subject     uuid NOT NULL,
    memory_id   uuid NOT NULL,
    seq         bigint NOT NULL,
    position    bigint NOT NULL,
    version     integer NOT NULL CHECK (version > 0),
    action      text NOT NULL,
    recorded_at timestamptz NOT NULL,
    sealed      bytea,                        -- null once a deletion has redacted it
    PRIMARY KEY (subject, memory_id, seq)
) PARTITION BY HASH (subject);

CREATE UNIQUE INDEX changes_one_writer_a_version ON changes (subject, memory_id, version)
    WHERE version > 1 AND action IN ('created', 'updated', 'retracted', 'backfilled');

-- Each memory's last change, with the columns that reads filter on. A deleted memory stays as an
-- empty row, so that whoever follows `seq` learns of the deletion.
CREATE TABLE memories (
    subject      uuid NOT NULL,
    id           uuid NOT NULL,
    number       integer NOT NULL,
    seq          bigint NOT NULL,
    version      integer NOT NULL,
    status       text NOT NULL,
    kind         text NOT NULL,
    scope        text NOT NULL,
    audience     text[] NOT NULL,
    agent        text NOT NULL,
    key_hash     bytea,
    repeat_hash  bytea,
    session_hash bytea,
    origins      uuid[] NOT NULL,             -- the memories that its current value was drawn from
    time         timestamptz NOT NULL,
    created_at   timestamptz NOT NULL,
    updated_at   timestamptz NOT NULL,
    expires_at   timestamptz,
    text_hash    bytea,                       -- of the text to embed; null if it gets no vector
    terms        bytea NOT NULL,              -- 4 bytes for each keyword
    sealed       bytea NOT NULL,
    PRIMARY KEY (id, subject)
) PARTITION BY HASH (subject);

CREATE UNIQUE INDEX memories_by_number ON memories (subject, number);
CREATE INDEX memories_by_seq ON memories (subject, seq);
CREATE UNIQUE INDEX memories_by_key ON memories (subject, key_hash, scope) WHERE key_hash IS NOT NULL;
CREATE INDEX memories_by_repeat ON memories (subject, repeat_hash) WHERE repeat_hash IS NOT NULL;
CREATE INDEX memories_by_session ON memories (subject, coalesce(session_hash, ''), updated_at, number);

-- One row for each embedding model. Recall uses the active one; `reembed` fills another beside it.
CREATE TABLE spaces (
    id     integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    model  text NOT NULL UNIQUE,
    url    text,                              -- an endpoint, for a model that is not run here
    width  integer NOT NULL,
    active boolean NOT NULL,
    EXCLUDE (active WITH =) WHERE (active) DEFERRABLE
);

CREATE TABLE vectors (
    subject   uuid NOT NULL,
    space     integer NOT NULL,
    number    integer NOT NULL,
    seq       bigint NOT NULL,
    text_hash bytea NOT NULL,
    sealed    bytea NOT NULL,
    PRIMARY KEY (subject, space, number)
) PARTITION BY HASH (subject);

CREATE INDEX vectors_by_seq ON vectors (subject, space, seq);

-- How far each follower of the change stream has come with each subject.
CREATE TABLE cursors (
    subject  uuid NOT NULL,
    follower text NOT NULL,
    seq      bigint NOT NULL,
    PRIMARY KEY (subject, follower)
) PARTITION BY HASH (subject);

-- Who asked what, and which versions came back. A recall of several subjects has a row for each.
CREATE TABLE reads (
    subject    uuid NOT NULL,
    id         uuid NOT NULL,
    time       timestamptz NOT NULL,
    credential text NOT NULL,
    agent      text NOT NULL,
    returned   integer NOT NULL,
    used       integer,                       -- these two come with the caller's feedback
    wrong      integer,
    sealed     bytea NOT NULL,
    PRIMARY KEY (id, subject)
) PARTITION BY HASH (subject);

CREATE INDEX reads_by_time ON reads (subject, time);

DO $$
DECLARE
    parent text;
BEGIN
    FOREACH parent IN ARRAY
        ARRAY['subjects', 'log', 'payloads', 'changes', 'memories', 'vectors', 'cursors', 'reads'] LOOP
        FOR remainder IN 0..7 LOOP
            EXECUTE format('CREATE TABLE %I PARTITION OF %I FOR VALUES WITH (MODULUS 8, REMAINDER %s)',
                           parent || '_' || remainder, parent, remainder);
        END LOOP;
    END LOOP;
END $$;

CREATE PUBLICATION mnemolog FOR TABLE subjects
    WITH (publish = 'insert, update', publish_via_partition_root = true);

-- Postgres holds the rules that the promises rest on, whatever the code that writes.

CREATE FUNCTION refuse_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the log is append-only' USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON log FOR EACH ROW EXECUTE FUNCTION refuse_rewrite();
CREATE TRIGGER never_emptied BEFORE TRUNCATE ON log EXECUTE FUNCTION refuse_rewrite();

CREATE FUNCTION refuse_past_fence() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT DISTINCT subject FROM added) a
               WHERE (SELECT fenced_at FROM subjects WHERE id = a.subject) IS NOT NULL) THEN
        RAISE EXCEPTION 'the subject is erased' USING ERRCODE = 'check_violation';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER fence AFTER INSERT ON payloads REFERENCING NEW TABLE AS added EXECUTE FUNCTION refuse_past_fence();
CREATE TRIGGER fence AFTER INSERT ON memories REFERENCING NEW TABLE AS added EXECUTE FUNCTION refuse_past_fence();
CREATE TRIGGER fence AFTER INSERT ON vectors REFERENCING NEW TABLE AS added EXECUTE FUNCTION refuse_past_fence();

CREATE FUNCTION refuse_version_gap() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT version FROM changes
        WHERE subject = NEW.subject AND memory_id = NEW.memory_id AND seq < NEW.seq
        ORDER BY seq DESC LIMIT 1) IS DISTINCT FROM NEW.version - 1 THEN
        RAISE EXCEPTION 'a version would be skipped' USING ERRCODE = 'check_violation';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER no_gaps AFTER INSERT ON changes FOR EACH ROW
    WHEN (NEW.version > 1 AND NEW.action IN ('created', 'updated', 'retracted', 'backfilled'))
    EXECUTE FUNCTION refuse_version_gap();
