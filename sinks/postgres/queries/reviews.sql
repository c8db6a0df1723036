-- name: queue
SELECT m.subject, m.id, m.version, m.sealed
FROM memories m,
     LATERAL (SELECT FROM subjects WHERE id = m.subject AND tenant = %(tenant)s AND fenced_at IS NULL LIMIT 1) s
WHERE m.status IN ('pending', 'quarantined') AND m.status = ANY (%(statuses)s::text[])
  AND (%(subject)s::uuid IS NULL OR m.subject = %(subject)s::uuid)
  AND (m.created_at, m.id) > (%(created_at)s::timestamptz, %(id)s::uuid)
ORDER BY m.created_at, m.id LIMIT %(limit)s;

-- name: pending_since
SELECT m.subject, m.id, m.version, m.seq, m.sealed
FROM unnest(%(subjects)s::uuid[], %(seqs)s::bigint[]) AS wanted (subject, seq),
     LATERAL (SELECT * FROM memories
              WHERE subject = wanted.subject AND seq > wanted.seq AND status IN ('pending', 'quarantined')
                AND status <> 'quarantined'
              ORDER BY seq LIMIT %(limit)s) m;
