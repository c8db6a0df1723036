-- name: add_barrier
INSERT INTO barriers VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING;

-- name: barriers
SELECT tenant, subject, session_hash, agent, before FROM barriers WHERE subject = ANY (%s::uuid[])
UNION ALL
SELECT tenant, subject, session_hash, agent, before FROM barriers WHERE subject IS NULL AND tenant = ANY (%s::text[]);

-- name: written_to
SELECT wanted.id FROM unnest(%s::uuid[]) AS wanted (id)
WHERE EXISTS (SELECT FROM log WHERE subject = wanted.id AND agent = %s AND recorded_at <= %s OFFSET 0);

-- name: payloads
SELECT p.position FROM payloads p
WHERE p.subject = %(subject)s AND p.position < %(before)s
  AND (p.session_hash = %(session)s::bytea
       OR (%(agent)s::text IS NOT NULL
           AND (SELECT agent FROM log WHERE subject = %(subject)s AND position = p.position) = %(agent)s::text));

-- name: positions_of_agent
SELECT position FROM log WHERE subject = %s AND agent = %s AND position < %s;

-- name: changes
SELECT memory_id, seq, position, version, action, sealed FROM changes
WHERE subject = %(subject)s AND memory_id >= %(memory)s AND (memory_id, seq) > (%(memory)s, %(seq)s)
ORDER BY memory_id, seq LIMIT %(limit)s;

-- name: drop_stale_vectors
-- The vector of a value that is gone would otherwise stay until the next one is embedded.
DELETE FROM vectors v USING unnest(%(memories)s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM memories WHERE subject = %(subject)s AND id = wanted.id LIMIT 1) m
WHERE v.subject = %(subject)s AND v.space = ANY (ARRAY(SELECT id FROM spaces)) AND v.number = m.number
  AND v.text_hash IS DISTINCT FROM m.text_hash;

-- name: drop_session_rows
WITH r AS (DELETE FROM reads WHERE subject = %(subject)s AND id = ANY (%(reads)s::uuid[]) RETURNING 1),
     d AS (DELETE FROM distillations WHERE subject = %(subject)s AND session_hash = %(session)s RETURNING 1)
SELECT count(*) FROM (TABLE r UNION ALL TABLE d) deleted;

-- name: redacted_at
SELECT coalesce(cardinality(redacted_changes), 0) + coalesce(cardinality(redacted_payloads), 0)
FROM log WHERE subject = %s AND position = %s;

-- name: note
INSERT INTO removals AS r VALUES (%s, %s, %s, %s)
ON CONFLICT (erasure_id, subject) DO UPDATE
SET memories = r.memories || excluded.memories, count = r.count + excluded.count;

-- name: read
SELECT count FROM removals WHERE erasure_id = %s AND subject = %s;

-- name: memories
SELECT m.id, m.number, m.status = 'deleted'
FROM removals r, unnest(r.memories) AS wanted (id),
     LATERAL (SELECT * FROM memories WHERE subject = r.subject AND id = wanted.id LIMIT 1) m
WHERE r.erasure_id = %s AND r.subject = %s;

-- name: claim_rewrites
-- In order of id, so that a page has few of Milvus Lite's partitions. If its worker dies, or must wait for a
-- write in flight, a subject is due again in five minutes.
UPDATE milvus_rewrites SET due_at = now() + interval '5 minutes'
WHERE subject = ANY (ARRAY(
    WITH due AS MATERIALIZED (SELECT subject FROM milvus_rewrites WHERE due_at <= now())
    SELECT subject FROM due ORDER BY subject LIMIT %s)) AND due_at <= now()
RETURNING subject, position;

-- name: finish_rewrite
DELETE FROM milvus_rewrites WHERE subject = %s AND position <= %s;

-- name: knows_session
SELECT EXISTS (SELECT FROM payloads WHERE subject = %(subject)s AND session_hash = %(session)s)
    OR EXISTS (SELECT FROM barriers WHERE subject = %(subject)s AND session_hash = %(session)s);
