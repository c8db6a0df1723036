-- name: subjects
SELECT id FROM subjects WHERE tenant = %(tenant)s AND id > %(after)s AND fenced_at IS NULL
ORDER BY id LIMIT %(limit)s;

-- name: totals
-- `hidden` has the repeat hashes of what a listing leaves out. A subject that was fenced meanwhile gives no row.
SELECT s.id,
       (SELECT count(*) FROM memories m
        WHERE m.subject = s.id AND m.status = 'active' AND (m.expires_at IS NULL OR m.expires_at > %(now)s)
          AND (m.repeat_hash IS NULL OR m.repeat_hash <> ALL (%(hidden)s::bytea[]))),
       (SELECT recorded_at FROM log l WHERE l.subject = s.id AND l.op = 'event' ORDER BY position DESC LIMIT 1)
FROM subjects s WHERE s.id = ANY (%(subjects)s::uuid[]) AND s.fenced_at IS NULL;

-- name: sessions
-- A session's id is sealed, so each comes with its first memory. That one's number also breaks ties.
WITH sessions AS (
    SELECT count(*) AS memories, min(time) AS first_at, max(time) AS last_at, min(number) AS number,
           (extract(epoch FROM max(time)) * 1000000)::bigint AS place
    FROM memories
    WHERE subject = %(subject)s AND session_hash IS NOT NULL
      AND status = 'active' AND (expires_at IS NULL OR expires_at > %(now)s)
      AND (repeat_hash IS NULL OR repeat_hash <> ALL (%(hidden)s::bytea[]))
      AND audience && %(audiences)s::text[]
      AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
    GROUP BY session_hash
)
SELECT s.memories, s.first_at, s.last_at, s.place || '_' || s.number, m.id, m.version, m.sealed
FROM sessions s JOIN memories m ON m.subject = %(subject)s AND m.number = s.number
WHERE %(place)s::bigint IS NULL OR (s.place, s.number) < (%(place)s::bigint, %(number)s::integer)
ORDER BY s.place DESC, s.number DESC LIMIT %(limit)s;

-- name: moments
-- A memory that has never changed has all of its times in the clear. Of the others, this gives the id.
SELECT CASE WHEN version > 1 OR updated_at > created_at THEN id END,
       CASE WHEN %(clock)s = 'as_of' THEN time ELSE created_at END, expires_at
FROM memories
WHERE subject = %(subject)s AND status <> 'deleted'
  AND (repeat_hash IS NULL OR repeat_hash <> ALL (%(hidden)s::bytea[]))
  AND audience && %(audiences)s::text[]
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL;
