-- name: owners
-- An imported subject keeps its memories' ids, so one id may be in two tenants.
SELECT m.subject FROM memories m JOIN subjects s ON s.id = m.subject
WHERE m.id = %(id)s AND s.tenant = %(tenant)s AND s.fenced_at IS NULL
  AND (m.status <> 'deleted' OR %(deleted_too)s)
  AND (%(audiences)s::text[] IS NULL OR m.audience && %(audiences)s::text[]);

-- name: by_id
SELECT id, version, sealed FROM memories
WHERE id = %(id)s AND subject = %(subject)s AND status <> 'deleted'
  AND (%(audiences)s::text[] IS NULL OR audience && %(audiences)s::text[])
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL;

-- name: by_key
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND key_hash = %(key)s AND number > %(after)s
  AND (%(audiences)s::text[] IS NULL OR audience && %(audiences)s::text[])
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY number LIMIT %(limit)s;

-- name: page
-- This and the next leave out, unopened, what was not yet stored or not yet true by the two clocks.
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND number > %(after)s AND status <> 'deleted'
  AND (NOT %(keyed)s OR key_hash IS NOT NULL)
  AND created_at <= coalesce(%(known_at)s::timestamptz, 'infinity')
  AND (time <= coalesce(%(as_of)s::timestamptz, 'infinity') OR version > 1 OR updated_at > created_at)
  AND (%(audiences)s::text[] IS NULL OR audience && %(audiences)s::text[])
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY number LIMIT %(limit)s;

-- name: page_newest
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND number < coalesce(nullif(%(after)s, 0), 2147483647) AND status <> 'deleted'
  AND (NOT %(keyed)s OR key_hash IS NOT NULL) AND (%(key)s::bytea IS NULL OR key_hash = %(key)s::bytea)
  AND created_at <= coalesce(%(known_at)s::timestamptz, 'infinity')
  AND (time <= coalesce(%(as_of)s::timestamptz, 'infinity') OR version > 1 OR updated_at > created_at)
  AND (%(audiences)s::text[] IS NULL OR audience && %(audiences)s::text[])
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY number DESC LIMIT %(limit)s;

-- name: left_by_event
SELECT memory_id, version, sealed FROM changes
WHERE subject = %(subject)s AND memory_id = %(id)s AND version = %(version)s AND sealed IS NOT NULL
  AND action <> 'backfilled' AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY seq LIMIT 1;

-- name: changes_from
-- A memory's changes that are not redacted, from those of one version on. Versions never fall as seq rises.
SELECT version, seq, action, sealed FROM changes
WHERE subject = %(subject)s AND memory_id = %(id)s AND sealed IS NOT NULL
  AND seq >= greatest(%(seq)s::bigint, (
      SELECT seq FROM changes
      WHERE subject = %(subject)s AND memory_id = %(id)s AND version = %(version)s
        AND version > 1 AND action IN ('created', 'updated', 'retracted', 'backfilled')))
ORDER BY seq LIMIT %(limit)s;

-- name: last_current_version
-- The last version that was made as the current value, and is not redacted.
SELECT version FROM changes
WHERE subject = %s AND memory_id = %s AND sealed IS NOT NULL AND action IN ('created', 'updated', 'retracted')
ORDER BY seq DESC LIMIT 1;
