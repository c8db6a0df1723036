-- name: fence
UPDATE subjects SET fenced_at = %(now)s, seq = seq + 1, memory_seq = seq + 1
WHERE id = %(subject)s AND fenced_at IS NULL;

-- name: start
INSERT INTO erasures (subject, hidden_at) VALUES (%(subject)s, %(now)s) ON CONFLICT DO NOTHING;

-- name: mark
-- The marker is the last change of the subject that the sinks see.
UPDATE subjects SET erasure_id = %(erasure)s, seq = seq + 1 WHERE id = %(subject)s AND fenced_at IS NOT NULL;

-- name: shredded
UPDATE erasures SET shredded_at = %(now)s WHERE subject = %(subject)s AND shredded_at IS NULL;

-- name: purged
UPDATE erasures SET purged_at = %(now)s WHERE subject = %(subject)s AND purged_at IS NULL;

-- name: purge
-- The log's rows stay: with the key gone they are digests of nothing, and they keep the chain whole.
WITH p AS (DELETE FROM payloads WHERE subject = %(subject)s RETURNING 1),
     c AS (DELETE FROM changes WHERE subject = %(subject)s RETURNING 1),
     m AS (DELETE FROM memories WHERE subject = %(subject)s RETURNING 1),
     v AS (DELETE FROM vectors WHERE subject = %(subject)s RETURNING 1),
     r AS (DELETE FROM reads WHERE subject = %(subject)s RETURNING 1),
     f AS (DELETE FROM cursors WHERE subject = %(subject)s)
SELECT count(*) FROM (TABLE p UNION ALL TABLE c UNION ALL TABLE m UNION ALL TABLE v UNION ALL TABLE r) deleted;

-- name: add_receipt
INSERT INTO receipts VALUES (%(subject)s, %(sink)s, %(erasure_id)s, %(count)s, %(time)s) ON CONFLICT DO NOTHING;

-- name: progress
SELECT hidden_at, shredded_at, purged_at FROM erasures WHERE subject = %s;

-- name: receipts
SELECT erasure_id, subject, sink, count, time FROM receipts WHERE subject = %s ORDER BY time, sink;
