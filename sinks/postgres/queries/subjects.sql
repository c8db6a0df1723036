-- name: create
INSERT INTO subjects (id, tenant)
SELECT id, tenant FROM unnest(%s::uuid[], %s::text[]) AS new (id, tenant) ORDER BY id
ON CONFLICT DO NOTHING;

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

-- name: move_cursor
-- A follower that was overtaken may have written stale rows, so it moves the cursor back instead.
INSERT INTO cursors AS c (subject, follower, seq) VALUES (%(subject)s, %(follower)s, %(to)s)
ON CONFLICT (subject, follower) DO UPDATE
SET seq = CASE WHEN c.seq = %(from)s THEN %(to)s ELSE least(c.seq, %(from)s) END
RETURNING seq, (SELECT fenced_at IS NOT NULL FROM subjects WHERE id = %(subject)s);

-- name: touch
-- An update that changes nothing still puts the subject on the change stream.
UPDATE subjects SET seq = seq WHERE id = %s;
