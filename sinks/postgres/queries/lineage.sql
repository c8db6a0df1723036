-- name: note
INSERT INTO lineage SELECT * FROM unnest(%s::uuid[], %s::uuid[], %s::uuid[]) ON CONFLICT DO NOTHING;

-- name: derived_from
SELECT l.memory_id FROM unnest(%(ids)s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM lineage WHERE subject = %(subject)s AND origin = wanted.id OFFSET 0) l;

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
