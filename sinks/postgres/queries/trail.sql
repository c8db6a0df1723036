-- The audit trail, newest first. Its three sources share one order: the time, then `tie`.
-- Each query takes the entries before a time and a tie. An erased subject's reads are gone; its changes
-- stay, as entries that no longer open.

-- name: reads_of_tenant
SELECT time, 'r' || replace(subject::text || id::text, '-', '') COLLATE "C" AS tie, subject, credential, agent, op, id, sealed
FROM reads
WHERE tenant = %(tenant)s AND time BETWEEN %(since)s AND %(time)s AND (%(agent)s::text IS NULL OR agent = %(agent)s)
  AND (%(op)s::text IS NULL OR op = %(op)s)
  AND (time < %(time)s OR 'r' || replace(subject::text || id::text, '-', '') COLLATE "C" < %(tie)s)
ORDER BY time DESC, tie DESC LIMIT %(limit)s;

-- name: reads_of_subject
SELECT time, 'r' || replace(subject::text || id::text, '-', '') COLLATE "C" AS tie, subject, credential, agent, op, id, sealed
FROM reads
WHERE subject = %(subject)s AND time BETWEEN %(since)s AND %(time)s AND (%(agent)s::text IS NULL OR agent = %(agent)s)
  AND (%(op)s::text IS NULL OR op = %(op)s)
  AND (time < %(time)s OR 'r' || replace(subject::text || id::text, '-', '') COLLATE "C" < %(tie)s)
ORDER BY time DESC, tie DESC LIMIT %(limit)s;

-- name: changes_of_tenant
SELECT recorded_at, 'c' || replace(subject::text, '-', '') || lpad(position::text, 19, '0') COLLATE "C" AS tie,
       subject, credential, agent, op, position, status, outcome
FROM log
WHERE recorded_at BETWEEN %(since)s AND %(time)s AND (%(agent)s::text IS NULL OR agent = %(agent)s)
  AND (%(op)s::text IS NULL OR op = %(op)s)
  AND (SELECT tenant FROM subjects WHERE id = subject) = %(tenant)s
  AND (recorded_at < %(time)s
       OR 'c' || replace(subject::text, '-', '') || lpad(position::text, 19, '0') COLLATE "C" < %(tie)s)
ORDER BY recorded_at DESC, tie DESC LIMIT %(limit)s;

-- name: changes_of_subject
-- MATERIALIZED keeps the search within the subject's own rows, away from the index on all subjects' times.
WITH own AS MATERIALIZED (
    SELECT position, recorded_at, agent, op FROM log
    WHERE subject = %(subject)s
      AND (%(memory)s::uuid IS NULL
           OR position IN (SELECT position FROM changes WHERE subject = %(subject)s AND memory_id = %(memory)s))
), page AS (
    SELECT position, recorded_at,
           'c' || replace(%(subject)s::uuid::text, '-', '') || lpad(position::text, 19, '0') COLLATE "C" AS tie
    FROM own
    WHERE recorded_at BETWEEN %(since)s AND %(time)s AND (%(agent)s::text IS NULL OR agent = %(agent)s)
      AND (%(op)s::text IS NULL OR op = %(op)s)
)
SELECT l.recorded_at, p.tie, l.subject, l.credential, l.agent, l.op, l.position, l.status, l.outcome
FROM (SELECT * FROM page WHERE recorded_at < %(time)s OR tie < %(tie)s
      ORDER BY recorded_at DESC, tie DESC LIMIT %(limit)s) p,
     LATERAL (SELECT * FROM log WHERE subject = %(subject)s AND position = p.position LIMIT 1) l;

-- name: acts
-- A rollback's details name its memory as `memory_id`, and a review's as `memory`.
SELECT time, 'a' || lpad(position::text, 19, '0') COLLATE "C" AS tie, subject, credential, agent, action, position, details
FROM acts
WHERE tenant = %(tenant)s AND time BETWEEN %(since)s AND %(time)s AND (%(agent)s::text IS NULL OR agent = %(agent)s)
  AND (%(op)s::text IS NULL OR action = %(op)s)
  AND (%(subject)s::uuid IS NULL OR subject = %(subject)s)
  AND (%(memory)s::uuid IS NULL
       OR replace(%(memory)s::text, '-', '') IN (details::json ->> 'memory_id', details::json ->> 'memory'))
  AND (time < %(time)s OR 'a' || lpad(position::text, 19, '0') COLLATE "C" < %(tie)s)
ORDER BY time DESC, tie DESC LIMIT %(limit)s;

-- name: payloads
SELECT position, sealed FROM payloads WHERE subject = %s AND position = ANY (%s::bigint[]);

-- name: versions
-- A late event makes one version twice: as its backfilled value, and as the value that stays current.
SELECT wanted.id, wanted.version, wanted.late, c.sealed
FROM unnest(%(ids)s::uuid[], %(versions)s::integer[], %(late)s::boolean[]) AS wanted (id, version, late),
     LATERAL (SELECT sealed FROM changes
              WHERE subject = %(subject)s AND memory_id = wanted.id AND version = wanted.version AND sealed IS NOT NULL
              ORDER BY (action = 'backfilled') <> wanted.late, seq LIMIT 1) c;
