-- name: entries
SELECT l.position, l.recorded_at, l.agent, l.op, l.outcome,
       (SELECT sealed FROM payloads WHERE subject = %(subject)s AND position = l.position)
FROM log l WHERE l.subject = %(subject)s AND l.position > %(after)s AND l.position <= %(until)s ORDER BY l.position;

-- name: places
SELECT c.position, c.memory_id, c.seq,
       (SELECT number FROM memories WHERE subject = %(subject)s AND id = c.memory_id)
FROM changes c WHERE c.subject = %(subject)s AND c.position <= %(until)s ORDER BY c.seq;

-- name: changes
SELECT c.seq, c.action, c.version, c.sealed
FROM unnest(%(memories)s::uuid[], %(seqs)s::bigint[]) AS wanted (memory_id, seq),
     LATERAL (SELECT * FROM changes
              WHERE subject = %(subject)s AND memory_id = wanted.memory_id AND seq = wanted.seq LIMIT 1) c;

-- name: stage
-- The parts of an import that was given up go when the next one comes.
WITH stale AS (DELETE FROM import_parts WHERE time < now() - interval '1 day' AND subject <> %(subject)s)
INSERT INTO import_parts VALUES (%(subject)s, %(id)s, %(part)s, now(), %(sealed)b)
ON CONFLICT (subject, id, part) DO UPDATE SET time = excluded.time, sealed = excluded.sealed;

-- name: take_part
DELETE FROM import_parts WHERE subject = %s AND id = %s AND part = %s RETURNING sealed;

-- name: unstage
DELETE FROM import_parts WHERE subject = %s;

-- name: held_elsewhere
SELECT EXISTS (
    SELECT FROM unnest(%(ids)s::uuid[]) AS wanted (id),
         LATERAL (SELECT subject FROM memories WHERE id = wanted.id AND subject <> %(subject)s OFFSET 0) m
    WHERE (SELECT tenant FROM subjects WHERE id = m.subject AND fenced_at IS NULL) = %(tenant)s);
