-- How far each erasure has come. The request and its certificate are in the keyring's ledger, so a
-- database that lacks a row here has the erasure applied again.
CREATE TABLE erasures (
    id           uuid PRIMARY KEY,
    hidden_at    timestamptz NOT NULL,
    announced_at timestamptz,                 -- Postgres is purged, and every other sink has been told
    shredded_at  timestamptz,
    purged_at    timestamptz
);

-- What a narrower deletion took from a subject, until it is finished.
CREATE TABLE removals (
    erasure_id uuid NOT NULL,
    subject    uuid NOT NULL,
    memories   uuid[] NOT NULL,               -- those that it deleted or changed
    count      bigint NOT NULL,               -- of the rows that it deleted or emptied
    PRIMARY KEY (erasure_id, subject)
);

-- A row with no time is a receipt that the sink still owes.
CREATE TABLE receipts (
    erasure_id uuid NOT NULL,
    subject    uuid NOT NULL,
    sink       text NOT NULL,
    count      bigint,
    time       timestamptz,
    PRIMARY KEY (erasure_id, subject, sink)
);

CREATE INDEX receipts_owed ON receipts (subject, sink) WHERE time IS NULL;

-- Ingest refuses the events of a deleted conversation session, or of an agent, from before this time.
CREATE TABLE barriers (
    erasure_id   uuid PRIMARY KEY,
    tenant       text NOT NULL,
    subject      uuid,                        -- null for all of the tenant's
    session_hash bytea,
    agent        text,
    before       timestamptz NOT NULL
);

CREATE INDEX barriers_by_subject ON barriers (subject);

-- `GET /v1/changes`: one row for each memory, which moves to the end when the memory changes. It is filled
-- as it is read, so a tenant that follows no changes pays nothing. Number 0 says that the subject is erased.
CREATE TABLE feed (
    subject  uuid NOT NULL,
    number   integer NOT NULL,
    tenant   text NOT NULL,
    position bigint NOT NULL,
    PRIMARY KEY (subject, number),
    UNIQUE (tenant, position)
);

-- The parts of an export that is being imported, sealed. The last part takes them all in one transaction.
CREATE TABLE import_parts (
    subject uuid NOT NULL,
    id      uuid NOT NULL,
    part    integer NOT NULL,
    time    timestamptz NOT NULL,
    sealed  bytea NOT NULL,
    PRIMARY KEY (subject, id, part)
);
