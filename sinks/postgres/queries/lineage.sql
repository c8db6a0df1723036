-- name: note
INSERT INTO lineage SELECT * FROM unnest(%s::uuid[], %s::uuid[], %s::uuid[]) ON CONFLICT DO NOTHING;

-- name: derived_from
SELECT l.memory_id FROM unnest(%(ids)s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM lineage WHERE subject = %(subject)s AND origin = wanted.id OFFSET 0) l;

-- name: outcomes
-- Also behind a redacted change. Upkeep's commands are left out, since each names many unrelated memories.
SELECT l.position, l.outcome
FROM (SELECT DISTINCT c.position FROM unnest(%(ids)s::uuid[]) AS wanted (id),
           LATERAL (SELECT * FROM changes WHERE subject = %(subject)s AND memory_id = wanted.id OFFSET 0) c) p,
     LATERAL (SELECT * FROM log WHERE subject = %(subject)s AND position = p.position LIMIT 1) l
WHERE l.op IN ('event', 'patch', 'approve', 'findings');

-- name: turns_from
SELECT id, terms FROM memories
WHERE subject = %(subject)s AND key_hash IS NULL AND status <> 'deleted'
  AND number >= (SELECT min(number) FROM memories WHERE subject = %(subject)s AND id = ANY (%(ids)s::uuid[]))
ORDER BY number LIMIT %(limit)s;

-- name: mark_untraced
INSERT INTO untraced SELECT unnest(%s::uuid[]) ON CONFLICT DO NOTHING;

-- name: untraced
SELECT subject FROM untraced;

-- name: unmark
DELETE FROM untraced WHERE subject = %s;

-- name: may_have_origins
-- A memory with one change has had no origins but those of its row.
SELECT memory_id FROM changes WHERE subject = %(subject)s GROUP BY memory_id HAVING count(*) > 1
UNION
SELECT id FROM memories WHERE subject = %(subject)s AND origins <> '{}';
