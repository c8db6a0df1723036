-- name: outcomes
SELECT l.subject, l.event_hash, l.body_hash, l.position, l.outcome, l.agent
FROM unnest(%s::uuid[], %s::bytea[]) AS wanted (subject, event_hash),
     LATERAL (SELECT * FROM log WHERE subject = wanted.subject AND event_hash = wanted.event_hash LIMIT 1) l;

-- name: retire_memories
-- The compare-and-swap: a memory is replaced only if its last change is the one that was read.
DELETE FROM memories WHERE subject = %s AND id = %s AND seq = %s;

-- name: redact
-- The event behind a redacted value goes with it. One that only superseded the memory is another's.
WITH redacted AS (
    UPDATE changes c SET sealed = NULL
    FROM unnest(%(memories)s::uuid[], %(seqs)s::bigint[]) AS wanted (memory_id, seq)
    WHERE c.subject = %(subject)s AND c.memory_id = wanted.memory_id AND c.seq = wanted.seq
    RETURNING c.position, c.action
), outdated AS (DELETE FROM snapshots WHERE subject = %(subject)s)
DELETE FROM payloads
WHERE subject = %(subject)s AND position = ANY (ARRAY(
    SELECT position FROM redacted WHERE action NOT IN ('superseded', 'expired')
    UNION SELECT unnest(%(positions)s::bigint[])))
RETURNING position;

-- name: rewrite_milvus_later
-- All deletions of six hours are due together, within half a day. That leaves the other half for an outage.
INSERT INTO milvus_rewrites VALUES (%s, %s, date_bin('6 hours', now(), 'epoch') + interval '12 hours')
ON CONFLICT (subject) DO UPDATE SET position = excluded.position;

-- name: append
WITH p AS (INSERT INTO payloads SELECT * FROM json_populate_recordset(NULL::payloads, %(payloads)s)),
     c AS (INSERT INTO changes SELECT * FROM json_populate_recordset(NULL::changes, %(changes)s)),
     m AS (INSERT INTO memories SELECT * FROM json_populate_recordset(NULL::memories, %(memories)s)),
     l AS (INSERT INTO log SELECT * FROM json_populate_recordset(NULL::log, %(log)s))
SELECT publish(%(message)b);

-- name: publish
SELECT publish(%b);

-- name: drop_vectors
DELETE FROM vectors WHERE subject = %s AND space = ANY (ARRAY(SELECT id FROM spaces)) AND number = %s;

-- name: save_offsets
-- A notice brings the subject's last outcome, still sealed, if it is short. Most often that is the awaited one.
WITH saved AS (INSERT INTO offsets AS o SELECT * FROM unnest(%s::integer[], %s::bigint[])
               ON CONFLICT (partition) DO UPDATE SET next_offset = greatest(o.next_offset, excluded.next_offset))
SELECT pg_notify('mnemolog_decided', concat_ws(' ', id, (
    SELECT CASE WHEN length(outcome) <= 2000 THEN concat_ws(
        ' ', encode(event_hash, 'hex'), encode(body_hash, 'hex'), position, encode(outcome, 'hex'), agent) END
    FROM log WHERE subject = id::uuid ORDER BY position DESC LIMIT 1)))
FROM unnest(%s::text[]) AS id;

-- name: offsets
SELECT partition, next_offset FROM offsets;
