-- name: turns_before
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND number BETWEEN %(first)s AND %(last)s
  AND coalesce(session_hash, '') = %(session)s AND key_hash IS NULL AND status = 'active'
ORDER BY number DESC LIMIT %(limit)s;

-- name: findings
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND repeat_hash = %(repeat)s AND status = 'active'
ORDER BY number DESC LIMIT %(limit)s;

-- name: lasting
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND kind = 'semantic' AND audience && %(audiences)s::text[]
  AND (status = 'active' OR (status = 'superseded' AND key_hash IS NOT NULL))
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL;

-- name: by_ids
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND id = ANY (%(ids)s::uuid[]) AND status <> 'deleted'
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL;

-- name: all_ids
SELECT id FROM memories WHERE subject = %(subject)s;

-- name: read_again
WITH marked AS (
    UPDATE vectors SET unread = true
    WHERE subject = %(subject)s AND space = %(space)s AND number = ANY (%(numbers)s::integer[])
)
UPDATE cursors SET seq = 0 WHERE subject = %(subject)s AND follower = %(follower)s;
