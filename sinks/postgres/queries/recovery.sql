-- name: mark
SELECT topic_id, offsets FROM marks WHERE name = %s;

-- name: save_mark
INSERT INTO marks AS old VALUES (%s, %s, %s::jsonb)
ON CONFLICT (name) DO UPDATE SET topic_id = excluded.topic_id, offsets = excluded.offsets
WHERE (old.topic_id, old.offsets) IS DISTINCT FROM (excluded.topic_id, excluded.offsets);

-- name: drop_offsets
-- They are places in a topic that is gone. Dead letters move to offsets that the new topic will never reach.
WITH letters AS (UPDATE dead_letters
                 SET kafka_offset = kafka_offset + (SELECT greatest(max(kafka_offset) + 1, 1e12) FROM dead_letters)),
     marked AS (DELETE FROM marks WHERE name IN ('events', 'trim'))
DELETE FROM offsets;

-- name: last_act
SELECT max(time) FROM acts WHERE tenant = %s AND action = %s;

-- name: slot_has_passed
SELECT coalesce(bool_or(confirmed_flush_lsn >= %s::pg_lsn), false), pg_current_wal_insert_lsn()::text
FROM pg_replication_slots WHERE slot_name = %s AND database = current_database();

-- name: letters_to_keep
SELECT kafka_offset FROM dead_letters
WHERE partition = %s AND kafka_offset < %s AND retryable AND retried_at IS NULL AND record IS NULL;

-- name: keep_letter
UPDATE dead_letters SET record = %s WHERE partition = %s AND kafka_offset = %s;

-- name: take_duties
SELECT pg_try_advisory_lock(hashtext('mnemolog audit'));

-- name: leave_duties
SELECT pg_advisory_unlock(hashtext('mnemolog audit'));

-- name: duties
SELECT name, extract(epoch FROM due_at - now())::float8, cursor FROM duties;

-- name: schedule
INSERT INTO duties VALUES (%s, now() + make_interval(secs => %s), %s)
ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at, cursor = excluded.cursor;

-- name: published_tables
-- Each table whose rows go to the log topic, with the columns of its primary key.
SELECT t.tgrelid::regclass::text,
       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = ANY (i.indkey))
FROM pg_trigger t JOIN pg_index i ON i.indrelid = t.tgrelid AND i.indisprimary
WHERE t.tgfoid = 'publish_row'::regproc;

-- name: publish_table
SELECT count(publish(convert_to(
    json_build_object('table', {name}, 'deleted', false, 'row', to_json(t)::text)::text, 'UTF8')))
FROM {table} t;

-- name: drop_row
DELETE FROM {table} WHERE ({key}) = (SELECT {key} FROM json_populate_record(NULL::{table}, %s::json));

-- name: add_row
INSERT INTO {table} SELECT * FROM json_populate_record(NULL::{table}, %s::json);

-- name: stage
SET LOCAL idle_in_transaction_session_timeout = 0;
CREATE TEMPORARY TABLE staged (subject uuid, position bigint, arrival bigint, entry bytea) ON COMMIT DROP;

-- name: staged
-- Debezium repeats messages, and a recovery past a gap decides events anew. The last word counts.
SELECT DISTINCT ON (subject, position) subject, arrival, entry FROM staged ORDER BY subject, position, arrival DESC;

-- name: redact_changes
UPDATE changes SET sealed = NULL WHERE subject = %s AND seq = ANY (%s::bigint[]);

-- name: redact_payloads
DELETE FROM payloads WHERE subject = %s AND position = ANY (%s::bigint[]);

-- name: begin
-- While this table is there, nothing serves.
CREATE TABLE IF NOT EXISTS unfinished_recovery ();

-- name: finish
DROP TABLE unfinished_recovery;

-- name: state
SELECT to_regclass('unfinished_recovery') IS NOT NULL, to_regclass('deployment') IS NOT NULL;

-- name: is_used
SELECT EXISTS (SELECT FROM deployment), EXISTS (SELECT FROM subjects);

-- name: other_clients
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'
  AND usename = current_user AND application_name NOT LIKE 'Debezium%';

-- name: drop_slot
SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
WHERE slot_name = %s AND database = current_database();

-- name: start_followers_again
-- Milvus and the archive are filled anew from Postgres. The trim's place in the WAL was another database's.
WITH looked AS (UPDATE upkeep SET seq = 0, changed_at = now()), trimmed AS (DELETE FROM marks WHERE name = 'trim'),
     noted AS (INSERT INTO subject_faults SELECT 'refill', id, seq FROM subjects WHERE fenced_at IS NULL AND seq > 0
               ON CONFLICT (cause, subject) DO UPDATE SET seq = excluded.seq)
DELETE FROM cursors WHERE follower LIKE 'milvus/%';

-- name: tables
SELECT c.relname::text,
       ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum)
FROM pg_class c
WHERE c.relnamespace = current_schema()::regnamespace AND c.relkind IN ('r', 'p') AND NOT c.relispartition
  AND c.relname NOT IN ('migrations', 'unfinished_recovery')
ORDER BY c.oid;

-- name: sequences
SELECT sequencename::text, last_value FROM pg_sequences WHERE schemaname = current_schema() AND last_value IS NOT NULL;

-- name: empty
DROP PUBLICATION IF EXISTS mnemolog;
DROP SCHEMA IF EXISTS public CASCADE;
CREATE SCHEMA public;
CREATE TABLE migrations (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());
