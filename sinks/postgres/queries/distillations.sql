-- name: note
-- For each subject, the sessions that have had a turn or an end since the cursor, by their last event.
-- One that failed stays failed, with its cause, until its next attempt.
WITH wanted AS (
    SELECT * FROM unnest(%(subjects)s::uuid[], %(tenants)s::text[], %(positions)s::bigint[], %(idle)s::interval[])
         AS wanted (subject, tenant, position, idle)
), spoken AS (
    SELECT w.subject, w.tenant, last.session_hash, last.position,
           last.recorded_at + CASE WHEN last.op = 'end_session' THEN '0' ELSE w.idle END AS due_at
    FROM wanted w,
         LATERAL (SELECT DISTINCT ON (p.session_hash) p.session_hash, p.position, l.op, l.recorded_at
                  FROM payloads p,
                       LATERAL (SELECT * FROM log WHERE subject = p.subject AND position = p.position LIMIT 1) l
                  WHERE p.subject = w.subject AND p.position <= w.position AND p.session_hash IS NOT NULL
                    AND p.position > coalesce((SELECT seq FROM cursors
                                               WHERE subject = w.subject AND follower = 'distil'), 0)
                    AND (l.op = 'end_session' OR (l.op = 'event' AND l.status = 'applied'))
                  ORDER BY p.session_hash, p.position DESC) last
    WHERE w.idle IS NOT NULL
), moved AS (
    INSERT INTO cursors AS c SELECT subject, 'distil', position FROM wanted ORDER BY subject
    ON CONFLICT (subject, follower) DO UPDATE SET seq = excluded.seq WHERE c.seq < excluded.seq
)
INSERT INTO distillations AS d (subject, tenant, session_hash, position, due_at, status)
SELECT *, 'waiting' FROM spoken
ON CONFLICT (subject, session_hash) DO UPDATE
SET position = excluded.position, due_at = excluded.due_at, attempts = 0, updated_at = now(),
    status = CASE WHEN d.status = 'done' THEN 'waiting' ELSE d.status END
WHERE d.position < excluded.position;

-- name: claim
-- The first branch goes by the real clock, the second by one that was moved.
WITH due AS (
    (SELECT id FROM distillations d
     WHERE due_at <= now() AND (claimed_to > now()) IS NOT TRUE
       AND NOT EXISTS (SELECT FROM policies WHERE tenant = d.tenant AND clock_lead <> '0')
     ORDER BY due_at LIMIT 1)
    UNION ALL
    (SELECT d.id FROM policies p JOIN distillations d USING (tenant)
     WHERE p.clock_lead <> '0' AND d.due_at <= now() + p.clock_lead AND (d.claimed_to > now()) IS NOT TRUE
     LIMIT 1)
    LIMIT 1
)
UPDATE distillations SET claimed_to = now() + %s
WHERE id = (SELECT id FROM due) AND due_at IS NOT NULL AND (claimed_to > now()) IS NOT TRUE
RETURNING id, subject, session_hash, position, number, attempts;

-- name: extend
UPDATE distillations SET claimed_to = now() + %s WHERE id = ANY (%s::uuid[]) AND claimed_to IS NOT NULL;

-- name: advance
UPDATE distillations SET number = greatest(number, %s) WHERE id = %s;

-- name: finish
-- A session that went on meanwhile keeps the date that its last turn gave it.
UPDATE distillations SET
    status = CASE WHEN position > %(position)s AND %(status)s = 'done' THEN 'waiting' ELSE %(status)s END,
    due_at = CASE WHEN position > %(position)s THEN due_at ELSE %(due_at)s::timestamptz END,
    attempts = %(attempts)s, cause = %(cause)s, claimed_to = NULL, updated_at = now()
WHERE id = %(id)s;

-- name: drop
DELETE FROM distillations WHERE id = %s;

-- name: turns
-- In order of arrival. A turn is a memory with no key that was not derived from another.
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND coalesce(session_hash, '') = %(session)s
  AND status = 'active' AND key_hash IS NULL AND origins = '{}'
ORDER BY number LIMIT %(limit)s;

-- name: list
SELECT d.id, d.subject, d.session_hash, d.status, d.attempts, d.cause, d.due_at, d.updated_at
FROM distillations d
WHERE d.tenant = %(tenant)s AND d.status = ANY (%(statuses)s::text[])
  AND (%(id)s::uuid IS NULL OR d.id = %(id)s::uuid)
  AND (%(subject)s::uuid IS NULL OR d.subject = %(subject)s::uuid)
  AND (SELECT fenced_at FROM subjects WHERE id = d.subject) IS NULL
ORDER BY d.updated_at DESC LIMIT %(limit)s;

-- name: counts
SELECT status, count(*) FROM distillations
WHERE tenant = %s AND status IN ('waiting', 'retrying', 'failed') GROUP BY status;

-- name: retry
UPDATE distillations SET status = 'waiting', due_at = %s, attempts = 0, updated_at = now()
WHERE tenant = %s AND id = %s AND status <> 'done';
