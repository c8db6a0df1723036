-- name: mark
-- Writes nothing for a subject that is marked already, or whose changes have all been seen.
INSERT INTO upkeep AS u (subject, tenant, changed_at)
SELECT s.id, s.tenant, now()
FROM unnest(%s::uuid[]) AS changed (id),
     LATERAL (SELECT * FROM subjects WHERE id = changed.id AND fenced_at IS NULL LIMIT 1) s
WHERE NOT EXISTS (SELECT FROM upkeep WHERE subject = s.id AND facts_seq >= s.memory_seq AND seq >= s.memory_seq
                  OFFSET 0)
ORDER BY s.id
ON CONFLICT (subject) DO UPDATE SET changed_at = now() WHERE u.changed_at IS NULL;

-- name: due
-- Those that changed, those that are due by the real clock, and those due by a clock that was moved.
WITH found AS (
    (SELECT * FROM upkeep WHERE changed_at <= now() - %(settled)s AND (paused_to > now()) IS NOT TRUE
     ORDER BY changed_at LIMIT %(limit)s)
    UNION
    (SELECT * FROM upkeep u
     WHERE least(sweep_at, age_at, survey_at) <= now() AND (paused_to > now()) IS NOT TRUE
       AND NOT EXISTS (SELECT FROM policies WHERE tenant = u.tenant AND clock_lead <> '0')
     ORDER BY least(sweep_at, age_at, survey_at) LIMIT %(limit)s)
    UNION
    (SELECT u.* FROM policies p,
          LATERAL (SELECT * FROM upkeep
                   WHERE tenant = p.tenant AND least(sweep_at, age_at, survey_at) <= now() + p.clock_lead
                     AND (paused_to > now()) IS NOT TRUE LIMIT %(limit)s) u
     WHERE p.clock_lead <> '0' LIMIT %(limit)s)
)
SELECT subject, changed_at FROM found ORDER BY changed_at NULLS FIRST;

-- name: plan
-- With the row of its subject.
SELECT s.id, s.tenant, s.seq, memory_seq, last_number, log_position, chain_head, fenced_at, erasure_id,
       u.seq, facts_seq, number, sweep_at, age_at, survey_at, lifetimes_at, stamp
FROM (SELECT * FROM upkeep WHERE subject = %s) u, LATERAL (SELECT * FROM subjects WHERE id = u.subject LIMIT 1) s;

-- name: save_plan
-- A subject that changed during its run stays marked, unless it only got vectors that no fact waits for. The
-- dates of a new policy stay too.
UPDATE upkeep SET
    seq = %(seq)s, facts_seq = %(facts_seq)s, number = %(number)s, paused_to = NULL,
    changed_at = (SELECT now() FROM subjects s
                  WHERE id = %(subject)s AND s.seq > %(head)s AND s.memory_seq > %(facts_seq)s),
    sweep_at = CASE WHEN stamp = %(stamp)s THEN %(sweep_at)s::timestamptz ELSE sweep_at END,
    age_at = CASE WHEN stamp = %(stamp)s THEN %(age_at)s::timestamptz ELSE age_at END,
    survey_at = CASE WHEN stamp = %(stamp)s THEN %(survey_at)s::timestamptz ELSE survey_at END,
    lifetimes_at = CASE WHEN stamp = %(stamp)s THEN %(lifetimes_at)s::timestamptz ELSE lifetimes_at END
WHERE subject = %(subject)s;

-- name: pause
UPDATE upkeep SET paused_to = now() + %s WHERE subject = %s;

-- name: drop_plan
DELETE FROM upkeep WHERE subject = %s;

-- name: count
INSERT INTO upkeep_counts AS c VALUES (%s, %s, %s, %s)
ON CONFLICT (tenant, day, step) DO UPDATE SET count = c.count + excluded.count;

-- name: counts
SELECT day, step, count FROM upkeep_counts WHERE tenant = %s AND day >= %s ORDER BY day DESC, step;

-- name: backlog
SELECT count(*) FILTER (WHERE changed_at IS NOT NULL OR least(sweep_at, age_at, survey_at) <= %s),
       count(*) FILTER (WHERE paused_to IS NOT NULL)
FROM upkeep WHERE tenant = %s;

-- name: recalls
-- The service writes a read a moment after it, so the newest are left for the next look.
SELECT r.time, r.subject, r.id, r.tenant, r.sealed FROM reads r
WHERE r.time > (SELECT time FROM upkeep_reads WHERE only_row) AND r.time < now() - interval '1 s'
  AND r.op = 'recall' AND r.returned > 0
ORDER BY r.time LIMIT %s;

-- name: recalls_seen
UPDATE upkeep_reads SET time = %s WHERE only_row;

-- name: stored_before
-- The tenant's memories that are old enough for a lifetime to end them.
SELECT m.subject, m.id, m.version, m.sealed
FROM subjects s,
     LATERAL (SELECT * FROM memories
              WHERE subject = s.id AND created_at <= %(before)s AND status NOT IN ('expired', 'deleted')
                AND (expires_at > %(now)s) IS NOT FALSE OFFSET 0) m
WHERE s.tenant = %(tenant)s AND s.fenced_at IS NULL LIMIT %(limit)s;

-- The rest read `memories`, always within one subject.

-- name: changed
-- Each with its last change, which is not found by seq: a row that a replay has rebuilt has one of its own.
SELECT m.id, m.number, m.seq, m.status, m.kind, m.expires_at, m.time, m.created_at, m.updated_at,
       c.action, c.recorded_at, m.repeat_hash, m.key_hash IS NULL AND m.origins = '{}',
       EXISTS (SELECT FROM changes WHERE subject = m.subject AND memory_id = m.id AND action = 'expired' OFFSET 0)
FROM (SELECT * FROM memories WHERE subject = %(subject)s AND seq > %(after)s AND seq <= %(until)s
      ORDER BY seq LIMIT %(limit)s) m,
     LATERAL (SELECT * FROM changes WHERE subject = m.subject AND memory_id = m.id ORDER BY seq DESC LIMIT 1) c
ORDER BY m.seq;

-- name: by_ids
SELECT m.id, m.version, m.sealed
FROM unnest(%(ids)s::uuid[]) AS wanted (id),
     LATERAL (SELECT * FROM memories WHERE subject = %(subject)s AND id = wanted.id LIMIT 1) m
WHERE m.status <> 'deleted' AND (m.updated_at <= %(before)s::timestamptz) IS NOT FALSE
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL;

-- name: by_status
-- The newest first.
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND number < %(before)s AND status = ANY (%(statuses)s::text[])
  AND (%(audiences)s::text[] IS NULL OR audience && %(audiences)s::text[])
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY number DESC LIMIT %(limit)s;

-- name: derived
SELECT m.id, m.version, m.sealed
FROM unnest(%(sorts)b::bytea[]) AS wanted (hash),
     LATERAL (SELECT * FROM memories WHERE subject = %(subject)s AND repeat_hash = wanted.hash OFFSET 0) m
WHERE m.status = ANY (%(statuses)s::text[])
  AND (%(origins)s::uuid[] IS NULL OR m.origins && %(origins)s::uuid[])
  AND (%(audiences)s::text[] IS NULL OR m.audience && %(audiences)s::text[])
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL
ORDER BY m.number;

-- name: by_key
SELECT id, version, sealed FROM memories
WHERE subject = %(subject)s AND key_hash = %(key)s AND scope = %(scope)s;

-- name: writes_to
-- The payloads behind each memory's first change, its last version and its latest changes.
SELECT wanted.id, p.position, p.sealed
FROM unnest(%(ids)s::uuid[]) AS wanted (id),
     LATERAL ((SELECT position FROM changes WHERE subject = %(subject)s AND memory_id = wanted.id ORDER BY seq LIMIT 1)
              UNION
              (SELECT position FROM changes WHERE subject = %(subject)s AND memory_id = wanted.id AND action = 'updated'
               ORDER BY seq DESC LIMIT 1)
              UNION
              (SELECT position FROM changes WHERE subject = %(subject)s AND memory_id = wanted.id
               ORDER BY seq DESC LIMIT 20)) c,
     LATERAL (SELECT * FROM payloads WHERE subject = %(subject)s AND position = c.position LIMIT 1) p;

-- name: ending
-- What is to be expired or deleted, the longest due first; then the next that will be.
SELECT id, status = 'expired' OR status IN ('pending', 'quarantined') OR repeat_hash = %(overview)s, ends
FROM (SELECT id, status, repeat_hash,
             CASE WHEN status = 'expired' THEN greatest(updated_at, expires_at) + %(kept)s ELSE expires_at END AS ends
      FROM memories WHERE subject = %(subject)s AND status <> 'deleted' AND expires_at IS NOT NULL) m
ORDER BY ends LIMIT %(limit)s;

-- name: active
SELECT count(*) FROM memories
WHERE subject = %(subject)s AND status = 'active' AND (expires_at > %(now)s) IS NOT FALSE
  AND repeat_hash IS DISTINCT FROM %(overview)s AND repeat_hash IS DISTINCT FROM %(finding)s;

-- name: past_budget
-- The turns of one day that came after its first few.
SELECT id, number FROM memories
WHERE subject = %(subject)s AND time >= %(start)s AND time < %(end)s
  AND kind = 'episodic' AND key_hash IS NULL AND origins = '{}' AND status <> 'deleted'
ORDER BY number OFFSET %(budget)s;

-- name: new_facts
-- Of the facts after a seq: whether one's vector is still to come, and whether one's vector is new too. A fact
-- that was only reinforced has been compared before.
SELECT coalesce(bool_or(m.text_hash IS NOT NULL AND m.text_hash IS DISTINCT FROM v.text_hash), false),
       coalesce(bool_or(v.seq > %(after)s), false)
FROM memories m
LEFT JOIN LATERAL (SELECT * FROM vectors
                   WHERE subject = %(subject)s AND space = %(space)s AND number = m.number LIMIT 1) v ON true
WHERE m.subject = %(subject)s AND m.seq > %(after)s AND m.kind = 'semantic' AND m.status = 'active';

-- name: vectors
-- Of the newest active memories of one kind.
SELECT m.id, m.number, m.seq > %(after)s AND v.seq > %(after)s, v.sealed
FROM (SELECT * FROM memories
      WHERE subject = %(subject)s AND kind = %(kind)s AND status = 'active' AND text_hash IS NOT NULL
      ORDER BY number DESC LIMIT %(limit)s) m,
     LATERAL (SELECT * FROM vectors
              WHERE subject = %(subject)s AND space = %(space)s AND number = m.number LIMIT 1) v
WHERE v.text_hash = m.text_hash ORDER BY m.number;
