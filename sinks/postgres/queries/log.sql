-- name: outcomes
SELECT l.subject, l.event_hash, l.body_hash, l.position, l.outcome
FROM unnest(%s::uuid[], %b::bytea[]) AS wanted (subject, event_hash),
     LATERAL (SELECT * FROM log WHERE subject = wanted.subject AND event_hash = wanted.event_hash LIMIT 1) l;

-- name: retire_memories
-- The compare-and-swap: a memory is replaced only if its last change is the one that was read.
DELETE FROM memories WHERE subject = %s AND id = %s AND seq = %s;

-- name: redact
-- The event behind a redacted value goes with it. One that only superseded the memory is another's.
WITH redacted AS (
    UPDATE changes SET sealed = NULL
    WHERE subject = %(subject)s AND memory_id = %(memory)s AND seq = ANY (%(seqs)s::bigint[])
    RETURNING position, action
)
DELETE FROM payloads
WHERE subject = %(subject)s
  AND position = ANY (ARRAY(SELECT position FROM redacted WHERE action NOT IN ('superseded', 'expired')));

-- name: drop_vectors
DELETE FROM vectors WHERE subject = %s AND space = ANY (ARRAY(SELECT id FROM spaces)) AND number = %s;

-- name: save_offsets
INSERT INTO offsets AS o SELECT * FROM unnest(%s::integer[], %s::bigint[])
ON CONFLICT (partition) DO UPDATE SET next_offset = greatest(o.next_offset, excluded.next_offset);

-- name: offsets
SELECT partition, next_offset FROM offsets;
