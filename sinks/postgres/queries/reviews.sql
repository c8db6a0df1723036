-- name: queue
SELECT m.subject, m.id, m.version, m.sealed
FROM memories m,
     LATERAL (SELECT FROM subjects WHERE id = m.subject AND tenant = %(tenant)s AND fenced_at IS NULL LIMIT 1) s
WHERE m.status IN ('pending', 'quarantined') AND m.status = ANY (%(statuses)s::text[])
  AND (%(subject)s::uuid IS NULL OR m.subject = %(subject)s::uuid)
  AND (%(agent)s::text IS NULL OR m.agent = %(agent)s)
  AND (m.created_at, m.id) > (%(created_at)s::timestamptz, %(id)s::uuid)
ORDER BY m.created_at, m.id LIMIT %(limit)s;

-- name: queue_length
SELECT count(*)
FROM memories m,
     LATERAL (SELECT FROM subjects WHERE id = m.subject AND tenant = %(tenant)s AND fenced_at IS NULL LIMIT 1) s
WHERE m.status IN ('pending', 'quarantined') AND m.status = ANY (%(statuses)s::text[])
  AND (%(subject)s::uuid IS NULL OR m.subject = %(subject)s::uuid)
  AND (%(agent)s::text IS NULL OR m.agent = %(agent)s);

-- name: pending_since
SELECT m.subject, m.id, m.version, m.seq, m.sealed
FROM unnest(%(subjects)s::uuid[], %(seqs)s::bigint[]) AS wanted (subject, seq),
     LATERAL (SELECT * FROM memories
              WHERE subject = wanted.subject AND seq > wanted.seq AND status IN ('pending', 'quarantined')
                AND status <> 'quarantined'
              ORDER BY seq LIMIT %(limit)s) m;

-- name: count
-- Of one tenant, or of all. The age is that of the oldest, in seconds.
SELECT count(*), coalesce(extract(epoch FROM now() - min(m.created_at)), 0)::float
FROM memories m JOIN subjects s ON s.id = m.subject
WHERE m.status IN ('pending', 'quarantined') AND s.fenced_at IS NULL
  AND (%(tenant)s::text IS NULL OR s.tenant = %(tenant)s);

-- name: newest
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s::uuid AND status IN ('pending', 'quarantined')
ORDER BY seq DESC LIMIT %(limit)s;
