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
