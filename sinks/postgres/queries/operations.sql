-- name: claim_keyring
WITH claimed AS (INSERT INTO deployment (keyring) VALUES (%s) ON CONFLICT DO NOTHING RETURNING keyring)
SELECT keyring FROM claimed UNION ALL SELECT keyring FROM deployment;

-- name: policy
SELECT policy::text, clock_lead FROM policies WHERE tenant = %s;

-- name: lock_policy
INSERT INTO policies VALUES (%s, '{}') ON CONFLICT (tenant) DO UPDATE SET policy = policies.policy
RETURNING policy::text;

-- name: save_policy
INSERT INTO policies VALUES (%s, %s::json) ON CONFLICT (tenant) DO UPDATE SET policy = excluded.policy;

-- name: add_dead_letter
INSERT INTO dead_letters
    (partition, kafka_offset, cause, detail, tenant, subject, size, time, retryable, refused_events)
VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING;

-- name: refused_events
SELECT hash, detail FROM dead_letters, unnest(refused_events) AS hash
WHERE refused_events && %(hashes)s::bytea[] AND hash = ANY(%(hashes)s::bytea[]);

-- name: dead_letters
-- A key's rights never grow and a revocation never ends, so what was refused for those would be refused again.
SELECT partition || '-' || kafka_offset, cause, detail, tenant, subject, size, time,
       retryable AND cause NOT IN ('revoked', 'not_permitted'), retried_at
FROM dead_letters
WHERE (tenant = %(tenant)s OR (tenant IS NULL AND %(unowned)s))
  AND (%(id)s::text IS NULL OR partition || '-' || kafka_offset = %(id)s::text)
ORDER BY retried_at IS NOT NULL, time DESC LIMIT %(limit)s;

-- name: kept_record
SELECT record FROM dead_letters WHERE partition = %s AND kafka_offset = %s;

-- name: mark_retried
UPDATE dead_letters SET retried_at = %s, record = NULL WHERE partition = %s AND kafka_offset = %s;
