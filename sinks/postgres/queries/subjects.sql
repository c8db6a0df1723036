-- name: create
INSERT INTO subjects (id, tenant)
SELECT id, tenant FROM unnest(%s::uuid[], %s::text[]) AS new (id, tenant) ORDER BY id
ON CONFLICT DO NOTHING
RETURNING id, tenant, seq, memory_seq, last_number, log_position, chain_head, fenced_at, erasure_id;

-- name: lock
-- The ids come sorted, and are locked in that order, so that writers cannot deadlock.
SELECT s.id, tenant, seq, memory_seq, last_number, log_position, chain_head, fenced_at, erasure_id
FROM unnest(%s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM subjects WHERE id = wanted.id FOR NO KEY UPDATE) s;

-- name: lock_one
SELECT id, tenant, seq, memory_seq, last_number, log_position, chain_head, fenced_at, erasure_id
FROM subjects WHERE id = %s FOR NO KEY UPDATE;

-- name: read
SELECT s.id, tenant, seq, memory_seq, last_number, log_position, chain_head, fenced_at, erasure_id
FROM unnest(%s::uuid[]) AS wanted (id), LATERAL (SELECT * FROM subjects WHERE id = wanted.id LIMIT 1) s;

-- name: save
UPDATE subjects SET seq = %s, memory_seq = %s, last_number = %s, log_position = %s, chain_head = %s
WHERE id = %s;

-- name: page
SELECT id FROM subjects WHERE id > %s AND fenced_at IS NULL ORDER BY id LIMIT %s;

-- name: cursors
SELECT c.subject, c.seq FROM unnest(%s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM cursors WHERE subject = wanted.id AND follower = %s LIMIT 1) c;

-- name: move_cursors
-- A follower that was overtaken may have written stale rows, so it moves the cursor back instead. A fenced
-- subject gets no row. The ids come sorted, so that two workers cannot deadlock.
INSERT INTO cursors AS c (subject, follower, seq)
SELECT moved.id, %(follower)s, moved.seq FROM unnest(%(subjects)s::uuid[], %(to)s::bigint[]) AS moved (id, seq)
WHERE (SELECT fenced_at IS NULL FROM subjects WHERE id = moved.id)
ON CONFLICT (subject, follower) DO UPDATE
SET seq = (SELECT CASE WHEN c.seq = start THEN excluded.seq ELSE least(c.seq, start) END
           FROM (SELECT (%(from)s::bigint[])[array_position(%(subjects)s::uuid[], c.subject)]) AS own (start))
RETURNING subject, seq;

-- name: rewind_cursors
-- Set to 0, not deleted: a writer that was under way then finds itself overtaken.
UPDATE cursors SET seq = 0 WHERE subject = ANY (%s::uuid[]) AND follower = ANY (%s::text[]);

-- name: touch
-- An update that changes nothing still puts the subject on the change stream.
UPDATE subjects SET seq = seq WHERE id = %s;
