-- name: take
-- A lock is named by its destination and subject, and by its write's number. Shared, so that it never waits.
SELECT pg_backend_pid(), count(pg_advisory_lock_shared(key, number))
FROM (SELECT %s::integer) AS taken (number), unnest(%s::integer[]) AS key;

-- name: release
SELECT count(pg_advisory_unlock_shared(key, number))
FROM (SELECT %s::integer) AS taken (number), unnest(%s::integer[]) AS key;

-- name: taken
SELECT classid::bigint, objid::bigint FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 2 AND mode = 'ShareLock'
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());

-- name: deleted_since
SELECT pg_backend_pid(), EXISTS (
    SELECT FROM unnest(%s::uuid[], %s::bigint[]) AS seen (id, position)
    WHERE EXISTS (SELECT FROM subjects WHERE id = seen.id AND fenced_at IS NOT NULL OFFSET 0)
       OR EXISTS (SELECT FROM log WHERE subject = seen.id AND log.position > seen.position
                  AND (cardinality(redacted_changes) > 0 OR cardinality(redacted_payloads) > 0) OFFSET 0));
