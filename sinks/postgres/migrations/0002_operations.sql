-- The keyring that this database was sealed with. Another one is refused, not taken for an erasure.
CREATE TABLE deployment (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    keyring  text NOT NULL
);

-- How far the events topic is decided. It commits with the decisions, so it is exact.
CREATE TABLE offsets (
    partition   integer PRIMARY KEY,
    next_offset bigint NOT NULL
);

-- The content stays where it is, in the events topic: nothing that may be unsealed is copied.
CREATE TABLE dead_letters (
    partition    integer NOT NULL,
    kafka_offset bigint NOT NULL,
    cause        text NOT NULL,
    detail       text NOT NULL,
    tenant       text,
    subject      uuid,
    size         integer NOT NULL,
    time         timestamptz NOT NULL,
    retryable    boolean NOT NULL,
    retried_at   timestamptz,
    PRIMARY KEY (partition, kafka_offset)
);

CREATE TABLE policies (
    tenant     text PRIMARY KEY,
    policy     json NOT NULL DEFAULT '{}',
    clock_lead interval NOT NULL DEFAULT '0'  -- moves the tenant's clock, to rehearse lifetimes; no route sets it
);
