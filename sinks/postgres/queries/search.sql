-- name: changed
-- Of every audience: the in-process index serves all callers, and masks it for each.
SELECT id, version, seq, number, terms, CASE WHEN status <> 'deleted' THEN sealed END
FROM memories
WHERE subject = %(subject)s AND seq > %(after)s
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY seq LIMIT %(limit)s;

-- name: records
-- Whatever an index proposed, this decides what the caller gets.
SELECT m.id, m.version, m.sealed
FROM unnest(%(numbers)s::integer[]) AS wanted (number),
     LATERAL (SELECT * FROM memories WHERE subject = %(subject)s AND number = wanted.number LIMIT 1) m
WHERE m.status = ANY (%(statuses)s::text[])
  AND (%(audiences)s::text[] IS NULL OR m.audience && %(audiences)s::text[])
  AND (m.expires_at > %(alive_at)s::timestamptz) IS NOT FALSE
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL;

-- name: vectors
-- Only those that were made from the memory's current text.
SELECT v.number, v.sealed
FROM unnest(%(numbers)s::integer[]) AS wanted (number),
     LATERAL (SELECT * FROM vectors
              WHERE subject = %(subject)s AND space = %(space)s AND number = wanted.number LIMIT 1) v
WHERE v.text_hash = (SELECT text_hash FROM memories WHERE subject = %(subject)s AND number = v.number);

-- name: last_versions
SELECT c.memory_id, c.version, c.seq, c.action, c.sealed
FROM unnest(%(ids)s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM changes
              WHERE subject = %(subject)s AND memory_id = wanted.id AND sealed IS NOT NULL
                AND action IN ('created', 'updated', 'retracted', 'backfilled')
              ORDER BY seq DESC LIMIT %(limit)s) c;

-- name: session_turns
-- A turn is a memory with no key that was not drawn from another.
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND coalesce(session_hash, '') = %(session)s
  AND status = 'active' AND key_hash IS NULL AND origins = '{}'
  AND audience && %(audiences)s::text[] AND (expires_at > %(alive_at)s) IS NOT FALSE
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY updated_at DESC, number DESC LIMIT %(limit)s;

-- name: latest_turns
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND status = 'active' AND key_hash IS NULL AND origins = '{}'
  AND audience && %(audiences)s::text[] AND (expires_at > %(alive_at)s) IS NOT FALSE
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY number DESC LIMIT %(limit)s;

-- name: live_sessions
-- What the cache should hold: `session_turns`, for every audience, of the sessions that each subject's last
-- few changes touched, unless those were old talk. One statement, so the turns are exactly those at memory_seq.
SELECT s.id, s.memory_seq, t.session_hash, t.id, t.version, t.sealed
FROM unnest(%(subjects)s::uuid[]) AS wanted (id)
CROSS JOIN LATERAL (SELECT * FROM subjects WHERE id = wanted.id AND fenced_at IS NULL LIMIT 1) s
LEFT JOIN LATERAL (
    SELECT turns.*
    FROM (SELECT DISTINCT session_hash
          FROM (SELECT session_hash, time FROM memories WHERE subject = s.id ORDER BY seq DESC LIMIT 8) last
          WHERE session_hash IS NOT NULL AND time > %(since)s) live,
         LATERAL (SELECT * FROM memories
                  WHERE subject = s.id AND coalesce(session_hash, '') = live.session_hash
                    AND status = 'active' AND key_hash IS NULL AND origins = '{}'
                  ORDER BY updated_at DESC, number DESC LIMIT %(limit)s) turns
) t ON true;
