-- name: add
-- The commit does not wait for the disk, which would cost every read a millisecond or more.
INSERT INTO reads (subject, id, time, credential, agent, returned, sealed, tenant, op)
SELECT %s::uuid, %s::uuid, %s, %s, %s, %s, %s, %s, %s FROM set_config('synchronous_commit', 'off', true)
WHERE NOT EXISTS (SELECT FROM subjects WHERE id = %s AND fenced_at IS NOT NULL)
ON CONFLICT DO NOTHING;

-- name: drop_late
DELETE FROM reads WHERE subject = ANY (%s::uuid[]);

-- name: by_id
SELECT r.subject, r.sealed FROM reads r JOIN subjects s ON s.id = r.subject
WHERE r.id = %s AND r.op = 'recall' AND s.tenant = %s AND s.fenced_at IS NULL ORDER BY r.subject;

-- name: note_feedback
UPDATE reads SET used = %s, wrong = %s WHERE id = %s AND subject = %s;

-- name: of_subject
SELECT time, id, credential, agent, op, sealed FROM reads
WHERE subject = %(subject)s AND time >= %(time)s AND (time, id) > (%(time)s, %(id)s)
ORDER BY time, id LIMIT %(limit)s;

-- name: sealed
SELECT id, sealed FROM reads WHERE subject = %s AND id = ANY (%s::uuid[]);

-- name: reseal
UPDATE reads SET sealed = %s WHERE id = %s AND subject = %s;

-- name: terms_in_use
-- `terms` has 4 bytes for each keyword.
SELECT wanted.term FROM unnest(%(terms)b::bytea[]) AS wanted (term)
WHERE EXISTS (SELECT FROM memories
              WHERE subject = %(subject)s AND id <> ALL (%(but)s::uuid[]) AND position(wanted.term IN terms) %% 4 = 1);

-- name: subjects
SELECT DISTINCT subject FROM reads;

-- name: redacting_outcomes
SELECT position, outcome FROM log WHERE subject = %s AND redacted_changes IS NOT NULL;
