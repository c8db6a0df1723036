-- name: by_id
-- This and the next three take pairs of a subject and what to look for in it. They are joined by UNION ALL.
SELECT m.subject, m.id, m.version, m.seq, m.sealed
FROM unnest(%(id_subjects)s::uuid[], %(ids)s::uuid[]) AS wanted (subject, id),
     LATERAL (SELECT * FROM memories WHERE subject = wanted.subject AND id = wanted.id LIMIT 1) m;

-- name: by_key
SELECT m.subject, m.id, m.version, m.seq, m.sealed
FROM unnest(%(key_subjects)s::uuid[], %(keys)s::bytea[]) AS wanted (subject, hash),
     LATERAL (SELECT * FROM memories WHERE subject = wanted.subject AND key_hash = wanted.hash OFFSET 0) m;

-- name: by_repeat
SELECT m.subject, m.id, m.version, m.seq, m.sealed
FROM unnest(%(repeat_subjects)s::uuid[], %(repeats)s::bytea[]) AS wanted (subject, hash),
     LATERAL (SELECT DISTINCT ON (scope) * FROM memories
              WHERE subject = wanted.subject AND repeat_hash = wanted.hash ORDER BY scope, number DESC) m;

-- name: by_session
SELECT m.subject, m.id, m.version, m.seq, m.sealed
FROM unnest(%(session_subjects)s::uuid[], %(sessions)s::bytea[]) AS wanted (subject, hash),
     LATERAL (SELECT * FROM memories
              WHERE subject = wanted.subject AND coalesce(session_hash, '') = wanted.hash AND status <> 'deleted'
              ORDER BY updated_at DESC, number DESC LIMIT %(recent)s) m;

-- name: latest
SELECT m.subject, m.id, m.version, m.seq, m.sealed
FROM unnest(%(subjects)s::uuid[]) AS wanted (subject),
     LATERAL (SELECT * FROM memories WHERE subject = wanted.subject ORDER BY number DESC LIMIT %(latest)s) m;

-- name: with_repeat_key
SELECT id, version, sealed FROM memories WHERE subject = %(subject)s AND repeat_hash = %(repeat)s;

-- name: histories
SELECT c.memory_id, c.version, c.seq, c.position, c.action, c.sealed
FROM unnest(%(ids)s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM changes
              WHERE subject = %(subject)s AND memory_id = wanted.id AND sealed IS NOT NULL ORDER BY seq) c;
