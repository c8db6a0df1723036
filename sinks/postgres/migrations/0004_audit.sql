-- What a deletion took out of the log. The chain covers both, so any other missing content is damage.
ALTER TABLE log ADD redacted_changes bigint[],   -- by seq
                ADD redacted_payloads bigint[];  -- by position

CREATE INDEX log_by_time ON log (recorded_at);
CREATE INDEX subjects_of_tenant ON subjects (tenant, id);

ALTER TABLE reads ADD tenant text NOT NULL,
                  ADD op text NOT NULL;          -- 'recall', 'get', 'list', 'history' and so on

CREATE INDEX reads_by_tenant ON reads (tenant, time);

-- What operators did: append-only, and hash-chained within its tenant. It names no person.
CREATE TABLE acts (
    tenant     text NOT NULL,
    position   bigint NOT NULL,
    time       timestamptz NOT NULL,
    credential text NOT NULL,
    agent      text NOT NULL,
    action     text NOT NULL,
    subject    uuid,
    details    text NOT NULL,                    -- JSON, as it was hashed
    hash       bytea NOT NULL,
    PRIMARY KEY (tenant, position)
);

CREATE INDEX acts_by_time ON acts (tenant, time);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON acts FOR EACH ROW EXECUTE FUNCTION refuse_rewrite();
CREATE TRIGGER never_emptied BEFORE TRUNCATE ON acts EXECUTE FUNCTION refuse_rewrite();

-- Each tenant's latest checkpoint. It signs the digest of the tenant's rows in `signed_heads`.
CREATE TABLE checkpoints (
    tenant     text PRIMARY KEY,
    checkpoint text NOT NULL
);

CREATE TABLE signed_heads (
    tenant   text NOT NULL,
    chain    text COLLATE "C" NOT NULL,          -- a subject's id, or 'acts'
    position bigint NOT NULL,
    hash     bytea NOT NULL,
    PRIMARY KEY (tenant, chain)
);

CREATE TABLE savepoints (
    tenant   text NOT NULL,
    name     text NOT NULL,
    time     timestamptz NOT NULL,
    operator text NOT NULL,
    PRIMARY KEY (tenant, name)
);

-- Places in Kafka. 'events': all before it is decided. 'log': all before it is in this database.
-- 'changes': all before it has been searched for a snapshot.
CREATE TABLE marks (
    name     text PRIMARY KEY,
    topic_id text NOT NULL,                      -- a topic that is made again has other offsets
    offsets  jsonb NOT NULL
);

-- When each periodic duty is next due, and where it stopped, so that any worker can take it on.
CREATE TABLE duties (
    name   text PRIMARY KEY,
    due_at timestamptz NOT NULL,
    cursor text
);

-- Puts bytes on the log topic when the transaction commits. Debezium fails on a record of 1 MB, and
-- base64 adds a third, so they go in fragments: an id, the fragment's number and their count lead each.
CREATE FUNCTION publish(content bytea) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    size  CONSTANT integer := 512 * 1024;
    id    CONSTANT bytea := uuid_send(gen_random_uuid());
    count CONSTANT integer := (length(content) + size - 1) / size;
BEGIN
    FOR number IN 0..count - 1 LOOP
        PERFORM pg_logical_emit_message(
            true, 'log', id || int4send(number) || int4send(count) || substr(content, number * size + 1, size));
    END LOOP;
END $$;

-- For small tables that hold nothing of a subject's, and that a rebuild from Kafka should bring back.
CREATE FUNCTION publish_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM publish(convert_to(json_build_object(
        'table', TG_TABLE_NAME,
        'deleted', TG_OP = 'DELETE',
        'row', CASE WHEN TG_OP = 'DELETE' THEN to_json(OLD) ELSE to_json(NEW) END::text)::text, 'UTF8'));
    RETURN NULL;
END $$;

CREATE TRIGGER published AFTER INSERT ON acts FOR EACH ROW EXECUTE FUNCTION publish_row();
CREATE TRIGGER published AFTER INSERT OR UPDATE OR DELETE ON policies FOR EACH ROW EXECUTE FUNCTION publish_row();
CREATE TRIGGER published AFTER INSERT OR UPDATE OR DELETE ON savepoints FOR EACH ROW EXECUTE FUNCTION publish_row();
CREATE TRIGGER published AFTER INSERT OR UPDATE ON dead_letters FOR EACH ROW EXECUTE FUNCTION publish_row();
CREATE TRIGGER published AFTER INSERT OR UPDATE ON marks FOR EACH ROW WHEN (NEW.name = 'events')
    EXECUTE FUNCTION publish_row();
