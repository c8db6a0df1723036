-- name: report
WITH lapsed AS (DELETE FROM worker_faults WHERE until < now() AND worker <> %(worker)s)
INSERT INTO worker_faults VALUES (%(worker)s, %(processor)s, %(detail)s, now() + %(period)s)
ON CONFLICT (worker) DO UPDATE SET detail = excluded.detail, until = excluded.until;

-- name: withdraw
DELETE FROM worker_faults WHERE worker = %s;

-- name: reported
SELECT processor, detail FROM worker_faults WHERE until > now();

-- name: end_frozen
-- Our own sessions that have long waited for their clients, while another waits for one of their rows.
WITH frozen AS MATERIALIZED (
    SELECT pid FROM pg_stat_activity
    WHERE usename = current_user AND datname = current_database() AND application_name = 'mnemolog'
      AND wait_event_type = 'Client' AND state_change < now() - %s
      AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event = 'transactionid'))
SELECT count(*) FROM frozen WHERE pg_terminate_backend(pid);

-- name: note
INSERT INTO subject_faults
SELECT %s, s.id, s.seq FROM unnest(%s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM subjects WHERE id = wanted.id AND fenced_at IS NULL LIMIT 1) s
ORDER BY s.id
ON CONFLICT (cause, subject) DO UPDATE SET seq = excluded.seq;

-- name: damaged
SELECT s.id, s.tenant FROM subject_faults f,
     LATERAL (SELECT * FROM subjects WHERE id = f.subject AND fenced_at IS NULL LIMIT 1) s
WHERE cause = 'damaged' ORDER BY f.subject;

-- name: clear_damage
DELETE FROM subject_faults WHERE cause = 'damaged' AND subject = ANY (%s::uuid[]);

-- name: refilling
SELECT count(*) FROM subject_faults f
WHERE cause = 'refill' AND (SELECT fenced_at IS NULL FROM subjects WHERE id = f.subject)
  AND seq > coalesce((SELECT seq FROM cursors WHERE subject = f.subject
                      AND follower = (SELECT 'milvus/' || id FROM spaces WHERE active)), 0);

-- name: is_refilling
SELECT EXISTS (
    SELECT FROM subject_faults f
    WHERE cause = 'refill' AND subject = %s
      AND seq > coalesce((SELECT seq FROM cursors WHERE subject = f.subject AND follower = %s), 0));

-- name: tidy
DELETE FROM subject_faults f
WHERE (SELECT fenced_at IS NOT NULL FROM subjects WHERE id = f.subject)
   OR cause = 'refill' AND seq <= (SELECT seq FROM cursors WHERE subject = f.subject
                                   AND follower = (SELECT 'milvus/' || id FROM spaces WHERE active));

-- name: any_written
SELECT EXISTS (SELECT FROM cursors WHERE follower = %s AND seq > 0);

-- name: sealed_vectors
SELECT number, sealed FROM vectors WHERE subject = %s AND space = %s AND number > %s ORDER BY number LIMIT %s;

-- name: drop_vectors
DELETE FROM vectors WHERE subject = %s AND space = %s AND number = ANY (%s::integer[]);
