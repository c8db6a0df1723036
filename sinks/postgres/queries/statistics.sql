-- name: tables
-- A partitioned table counts as the sum of its partitions.
SELECT coalesce(pg_partition_root(relid), relid)::regclass::text,
       sum(pg_total_relation_size(relid))::bigint, sum(n_live_tup)::bigint
FROM pg_stat_user_tables WHERE schemaname = current_schema() GROUP BY 1;

-- name: slot_bytes
SELECT coalesce(max(pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn)), 0)::bigint
FROM pg_replication_slots WHERE database = current_database();

-- name: dead_letters
SELECT count(*) FROM dead_letters WHERE retried_at IS NULL;

-- name: events_by_step
-- This and the next count for one tenant, or for all. A step is named by its start, in seconds since 1970.
SELECT floor(extract(epoch FROM recorded_at) / %(step)s)::bigint * %(step)s, count(*)
FROM log
WHERE recorded_at >= to_timestamp(%(since)s) AND op = 'event'
  AND (%(tenant)s::text IS NULL OR subject IN (SELECT id FROM subjects WHERE tenant = %(tenant)s))
GROUP BY 1;

-- name: recalls_by_step
-- A recall has a row for each subject that it searched.
SELECT floor(extract(epoch FROM time) / %(step)s)::bigint * %(step)s, count(DISTINCT id)
FROM reads
WHERE time >= to_timestamp(%(since)s) AND op = 'recall' AND (%(tenant)s::text IS NULL OR tenant = %(tenant)s)
GROUP BY 1;
