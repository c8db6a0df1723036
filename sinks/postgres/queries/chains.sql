-- name: snapshot
-- A sweep reads one moment, takes no lock, and may think for a while between two fetches.
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '10min';

-- name: subjects
SELECT id, log_position FROM subjects WHERE id > %(after)s ORDER BY id LIMIT %(limit)s;

-- name: subjects_of_tenant
SELECT id, log_position FROM subjects WHERE tenant = %(tenant)s AND id > %(after)s ORDER BY id LIMIT %(limit)s;

-- name: count
SELECT count(*) FROM subjects WHERE %(tenant)s::text IS NULL OR tenant = %(tenant)s;

-- name: log
SELECT * FROM log WHERE subject = ANY (%s::uuid[]) ORDER BY subject, position;

-- name: payloads
SELECT * FROM payloads WHERE subject = ANY (%s::uuid[]) ORDER BY subject, position;

-- name: changes
SELECT * FROM changes WHERE subject = ANY (%s::uuid[]) ORDER BY subject, position, seq;

-- name: memories
SELECT * FROM memories WHERE subject = ANY (%s::uuid[]);

-- name: memories_by_id
SELECT * FROM memories WHERE subject = %s AND id = ANY (%s::uuid[]);

-- name: changed_since
SELECT DISTINCT memory_id FROM changes WHERE subject = %s AND position > %s;

-- name: drop_memories
WITH outdated AS (DELETE FROM snapshots WHERE subject = %(subject)s)
DELETE FROM memories WHERE subject = %(subject)s AND id = ANY (%(ids)s::uuid[]);

-- name: drop_stray_vectors
DELETE FROM vectors v WHERE subject = %(subject)s
  AND NOT EXISTS (SELECT FROM memories WHERE subject = %(subject)s AND number = v.number AND status <> 'deleted');

-- name: indexed
-- What Milvus should have, once the sink has come to the last column's seq.
SELECT m.number, m.version, m.seq, m.text_hash IS NOT NULL, coalesce(v.text_hash = m.text_hash, false),
       greatest(m.seq, v.seq)
FROM memories m
LEFT JOIN LATERAL (SELECT * FROM vectors
                   WHERE subject = %(subject)s AND space = %(space)s AND number = m.number LIMIT 1) v ON true
WHERE m.subject = %(subject)s;

-- name: entries
SELECT coalesce(sum(log_position), 0) FROM subjects;
