-- name: add_savepoint
INSERT INTO savepoints VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING;

-- name: savepoints
SELECT name, time, operator FROM savepoints
WHERE tenant = %(tenant)s AND (%(name)s::text IS NULL OR name = %(name)s) ORDER BY time;

-- name: drop_savepoint
DELETE FROM savepoints WHERE tenant = %s AND name = %s;

-- name: written_by
SELECT s.id FROM subjects s
WHERE s.tenant = %(tenant)s AND s.id > %(after)s AND s.fenced_at IS NULL
  AND s.id IN (SELECT subject FROM log WHERE recorded_at >= %(since)s AND agent = %(agent)s)
ORDER BY s.id LIMIT %(limit)s;

-- name: changed_since
SELECT DISTINCT memory_id FROM changes WHERE subject = %s AND recorded_at >= %s;

-- name: changed_with
SELECT DISTINCT memory_id FROM changes WHERE subject = %s AND position = ANY (%s::bigint[]);

-- name: authored
SELECT c.memory_id, c.version, c.sealed, c.seq, c.action, c.position, c.recorded_at, l.agent, l.op,
       l.redacted_changes IS NOT NULL
FROM unnest(%(ids)s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM changes WHERE subject = %(subject)s AND memory_id = wanted.id ORDER BY seq) c,
     LATERAL (SELECT * FROM log WHERE subject = %(subject)s AND position = c.position LIMIT 1) l;
