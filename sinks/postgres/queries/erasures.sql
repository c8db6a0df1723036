-- name: fence
UPDATE subjects SET fenced_at = now(), seq = seq + 1, memory_seq = seq + 1
WHERE id = ANY (%s::uuid[]) AND fenced_at IS NULL;

-- name: mark
-- The marker is the last change of the subject that the sinks see.
UPDATE subjects SET erasure_id = coalesce(erasure_id, %s), seq = seq + 1 WHERE id = %s AND fenced_at IS NOT NULL;

-- name: purge
-- The log's rows stay: with the key gone they are digests of nothing, and they keep the chain whole.
WITH p AS (DELETE FROM payloads WHERE subject = %(subject)s RETURNING 1),
     c AS (DELETE FROM changes WHERE subject = %(subject)s RETURNING 1),
     m AS (DELETE FROM memories WHERE subject = %(subject)s RETURNING 1),
     v AS (DELETE FROM vectors WHERE subject = %(subject)s RETURNING 1),
     r AS (DELETE FROM reads WHERE subject = %(subject)s RETURNING 1),
     d AS (DELETE FROM dead_letters WHERE subject = %(subject)s RETURNING 1),
     i AS (DELETE FROM import_parts WHERE subject = %(subject)s),
     s AS (DELETE FROM traced_turns WHERE subject = %(subject)s),
     b AS (DELETE FROM barriers WHERE subject = %(subject)s),
     e AS (DELETE FROM feed WHERE subject = %(subject)s AND number > 0),
     u AS (DELETE FROM upkeep WHERE subject = %(subject)s),
     t AS (DELETE FROM distillations WHERE subject = %(subject)s),
     l AS (DELETE FROM lineage WHERE subject = %(subject)s),
     n AS (DELETE FROM untraced WHERE subject = %(subject)s),
     q AS (DELETE FROM embed_queue WHERE subject = %(subject)s),
     w AS (DELETE FROM milvus_rewrites WHERE subject = %(subject)s),
     o AS (DELETE FROM snapshots WHERE subject = %(subject)s),
     x AS (DELETE FROM subject_faults WHERE cause IN ('damaged', 'refill') AND subject = %(subject)s),
     f AS (DELETE FROM cursors WHERE subject = %(subject)s)
SELECT count(*) FROM (
    TABLE p UNION ALL TABLE c UNION ALL TABLE m UNION ALL TABLE v UNION ALL TABLE r UNION ALL TABLE d) deleted;

-- name: hidden
-- These times come from one clock, since the wait for cached keys is measured between them.
INSERT INTO erasures (id, hidden_at) VALUES (%s, clock_timestamp()) ON CONFLICT DO NOTHING;

-- name: announced
UPDATE erasures SET announced_at = clock_timestamp() WHERE id = %s AND announced_at IS NULL;

-- name: shredded
UPDATE erasures SET shredded_at = clock_timestamp() WHERE id = %s AND shredded_at IS NULL;

-- name: purged
UPDATE erasures SET purged_at = clock_timestamp() WHERE id = %s AND purged_at IS NULL;

-- name: progress
SELECT hidden_at, announced_at, shredded_at, purged_at, clock_timestamp() FROM erasures WHERE id = %s;

-- name: tidy
WITH r AS (DELETE FROM removals WHERE erasure_id = %(id)s)
DELETE FROM receipts WHERE erasure_id = %(id)s;

-- name: expect_receipts
INSERT INTO receipts (erasure_id, subject, sink)
SELECT %(id)s, %(subject)s, sink FROM unnest(%(sinks)s::text[]) AS sink
WHERE NOT EXISTS (SELECT FROM erasures WHERE id = %(id)s AND purged_at IS NOT NULL)
ON CONFLICT DO NOTHING;

-- name: excuse
DELETE FROM receipts WHERE erasure_id = %s AND subject = %s AND time IS NULL AND sink <> ALL (%s::text[]);

-- name: add_receipt
UPDATE receipts SET count = %s, time = clock_timestamp()
WHERE erasure_id = %s AND subject = %s AND sink = %s AND time IS NULL;

-- name: receipts
SELECT sink, coalesce(sum(count), 0)::bigint, max(time), bool_or(time IS NULL)
FROM receipts WHERE erasure_id = %s GROUP BY sink ORDER BY max(time), sink;

-- name: of_subjects
SELECT subject, sink, CASE WHEN time IS NOT NULL THEN count END FROM receipts WHERE erasure_id = %s AND subject = ANY (%s::uuid[]);

-- name: subjects
SELECT DISTINCT subject FROM receipts WHERE erasure_id = %s AND (time IS NULL OR NOT %s) ORDER BY subject;

-- name: is_pending
SELECT count(*) = 2 FROM receipts
WHERE erasure_id = %s AND subject = %s
  AND ((sink = %s AND time IS NULL) OR (sink = 'postgres' AND time IS NOT NULL));

-- name: add_count
UPDATE receipts SET count = coalesce(count, 0) + %s
WHERE erasure_id = %s AND subject = %s AND sink = %s AND time IS NULL RETURNING count;

-- name: count_memories
SELECT count(*) FROM memories WHERE subject = %s AND status <> 'deleted';
