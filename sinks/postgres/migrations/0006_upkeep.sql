-- What the upkeep and distil processors have yet to do. No decision is kept here: those are in the log.

CREATE TABLE upkeep (
    subject    uuid PRIMARY KEY,
    tenant     text NOT NULL,
    changed_at timestamptz,                   -- by Postgres's clock: since when changes wait for a look
    seq        bigint NOT NULL DEFAULT 0,     -- how far they have been looked at
    facts_seq  bigint NOT NULL DEFAULT 0,     -- how far facts have been compared, which waits for vectors
    number     integer NOT NULL DEFAULT 0,    -- the last memory that the daily budget has counted
    paused_to  timestamptz,                   -- by Postgres's clock: after a round that failed
    -- These three go by the tenant's clock.
    sweep_at   timestamptz,                   -- when a memory is next due to expire or be deleted
    age_at     timestamptz,                   -- when one is next due to decay or go dormant
    survey_at  timestamptz,                   -- when overviews and patterns are next made
    stamp      integer NOT NULL DEFAULT 0     -- raised by a change of policy, which outdates a round under way
);

CREATE INDEX upkeep_changed ON upkeep (changed_at) WHERE changed_at IS NOT NULL;
CREATE INDEX upkeep_due ON upkeep (least(sweep_at, age_at, survey_at));
CREATE INDEX upkeep_by_tenant ON upkeep (tenant, least(sweep_at, age_at, survey_at));
CREATE INDEX policies_with_a_lead ON policies (tenant) WHERE clock_lead <> '0';

-- A new policy is applied to what is stored, once every process's copy of the old one has run out.
CREATE FUNCTION reschedule_upkeep() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    soon timestamptz := now() + NEW.clock_lead + '0.6 s';
BEGIN
    IF (NEW.policy -> 'upkeep')::text IS DISTINCT FROM (OLD.policy -> 'upkeep')::text THEN
        UPDATE upkeep SET sweep_at = soon, age_at = soon, survey_at = soon, stamp = stamp + 1
        WHERE subject IN (SELECT subject FROM upkeep WHERE tenant = NEW.tenant ORDER BY subject FOR UPDATE);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER reschedule AFTER INSERT OR UPDATE ON policies FOR EACH ROW EXECUTE FUNCTION reschedule_upkeep();

-- How many memories each step has touched, by day, so that no cost control is silent.
CREATE TABLE upkeep_counts (
    tenant text NOT NULL,
    day    date NOT NULL,
    step   text NOT NULL,
    count  bigint NOT NULL,
    PRIMARY KEY (tenant, day, step)
);

-- How far the recalls in `reads` have been counted as use.
CREATE TABLE upkeep_reads (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    time     timestamptz NOT NULL
);

INSERT INTO upkeep_reads (time) VALUES (now());
CREATE INDEX reads_in_order ON reads (time);

-- One row a conversation session.
CREATE TABLE distillations (
    subject      uuid NOT NULL,
    session_hash bytea NOT NULL,
    id           uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),
    tenant       text NOT NULL,
    position     bigint NOT NULL,             -- of the session's last event in the log
    number       integer NOT NULL DEFAULT 0,  -- of the last turn that the model has read
    status       text NOT NULL,               -- waiting, retrying, failed or done
    due_at       timestamptz,                 -- by the tenant's clock
    claimed_to   timestamptz,                 -- by Postgres's clock: until then, a worker has it
    attempts     integer NOT NULL DEFAULT 0,
    cause        text,
    updated_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject, session_hash)
);

CREATE INDEX distillations_due ON distillations (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX distillations_by_tenant ON distillations (tenant, status, updated_at);
