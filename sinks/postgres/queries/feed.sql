-- name: lock
-- One collector at a time, so that positions commit in their order.
SELECT pg_advisory_xact_lock(hashtextextended('feed/' || %s, 0));

-- name: start
-- By the clock, so that positions after a restore lie beyond every cursor from before it.
SELECT greatest(max(position), (extract(epoch FROM clock_timestamp()) * 1000000)::bigint) FROM feed WHERE tenant = %s;

-- name: behind
SELECT s.id, coalesce(c.seq, 0), s.memory_seq, s.fenced_at IS NOT NULL
FROM subjects s LEFT JOIN cursors c ON c.subject = s.id AND c.follower = 'feed'
WHERE s.tenant = %s AND CASE WHEN s.fenced_at IS NULL THEN s.memory_seq > coalesce(c.seq, 0)
                             ELSE NOT EXISTS (SELECT FROM feed WHERE subject = s.id AND number = 0) END
LIMIT %s;

-- name: collect
WITH moved AS (
    INSERT INTO cursors VALUES (%(subject)s, 'feed', %(until)s)
    ON CONFLICT (subject, follower) DO UPDATE SET seq = excluded.seq
)
INSERT INTO feed
SELECT subject, number, %(tenant)s, %(start)s + row_number() OVER (ORDER BY seq) FROM memories
WHERE subject = %(subject)s AND seq > %(after)s AND seq <= %(until)s
ON CONFLICT (subject, number) DO UPDATE SET position = excluded.position;

-- name: erased
-- It also takes what a collector added while the purge ran.
WITH f AS (DELETE FROM feed WHERE subject = %(subject)s AND number > 0),
     c AS (DELETE FROM cursors WHERE subject = %(subject)s AND follower = 'feed')
INSERT INTO feed VALUES (%(subject)s, 0, %(tenant)s, %(start)s + 1);

-- name: page
SELECT f.position, f.subject, f.number, m.id, m.version, m.sealed
FROM (SELECT * FROM feed WHERE tenant = %s AND position > %s ORDER BY position LIMIT %s) f
LEFT JOIN LATERAL (SELECT * FROM memories WHERE subject = f.subject AND number = f.number
                   AND (SELECT fenced_at FROM subjects WHERE id = f.subject) IS NULL LIMIT 1) m ON true
ORDER BY f.position;
