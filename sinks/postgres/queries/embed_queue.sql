-- name: unqueued
-- The embed cursor of each of these subjects that is not in the queue.
SELECT wanted.id,
       coalesce((SELECT seq FROM cursors WHERE subject = wanted.id AND follower = %(follower)s), 0)
FROM unnest(%(subjects)s::uuid[]) AS wanted (id)
WHERE (SELECT true FROM embed_queue WHERE subject = wanted.id AND space = %(space)s) IS NULL;

-- name: enqueue
-- At the back. The ids come sorted, so that two workers cannot deadlock.
INSERT INTO embed_queue
SELECT id, %(space)s, clock_timestamp() FROM unnest(%(subjects)s::uuid[]) AS wanted (id)
WHERE EXISTS (SELECT FROM spaces WHERE id = %(space)s)
ON CONFLICT (subject, space) DO UPDATE SET due_at = excluded.due_at;

-- name: claim
-- The first in the queue, and those behind it whose changes still fit. If its worker dies, a subject is due
-- again when the claim runs out.
WITH front AS (
    SELECT subject, due_at FROM embed_queue WHERE space = %(space)s AND due_at <= now()
    ORDER BY due_at LIMIT %(room)s FOR UPDATE SKIP LOCKED
), placed AS (
    SELECT subject, row_number() OVER queue AS place, sum(greatest(behind, 1)) OVER queue AS changes
    FROM front,
         LATERAL (SELECT (SELECT memory_seq FROM subjects WHERE id = front.subject)
                         - coalesce((SELECT seq FROM cursors
                                     WHERE subject = front.subject AND follower = %(follower)s), 0)) AS own (behind)
    WINDOW queue AS (ORDER BY due_at, subject)
)
UPDATE embed_queue SET due_at = now() + %(period)s
WHERE space = %(space)s AND subject = ANY (ARRAY(SELECT subject FROM placed WHERE place = 1 OR changes <= %(room)s))
RETURNING subject;

-- name: dequeue
DELETE FROM embed_queue WHERE subject = ANY (%(subjects)s::uuid[]) AND space = %(space)s;
