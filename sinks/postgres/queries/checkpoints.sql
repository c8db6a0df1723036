-- name: lock
SELECT pg_advisory_xact_lock(hashtext('mnemolog checkpoints'), hashtext(%s));

-- name: latest
SELECT checkpoint FROM checkpoints WHERE tenant = %s;

-- name: save
INSERT INTO checkpoints VALUES (%s, %s) ON CONFLICT (tenant) DO UPDATE SET checkpoint = excluded.checkpoint;

-- name: heads
SELECT chain, position, encode(hash, 'hex') FROM signed_heads WHERE tenant = %s ORDER BY chain;

-- name: drop_heads
DELETE FROM signed_heads WHERE tenant = %s;

-- name: advance_heads
-- A head moves only along its own chain. One that was cut or rewritten stays where it was signed, as evidence.
INSERT INTO signed_heads AS old
SELECT s.tenant, replace(s.id::text, '-', ''), s.log_position, s.chain_head
FROM subjects s
LEFT JOIN signed_heads h ON h.tenant = s.tenant AND h.chain = replace(s.id::text, '-', '')
WHERE s.tenant = %(tenant)s AND s.log_position > coalesce(h.position, 0)
  AND (h.hash IS NULL OR h.hash = (SELECT hash FROM log WHERE subject = s.id AND position = h.position))
UNION ALL
SELECT a.tenant, 'acts', a.position, a.hash
FROM (SELECT * FROM acts WHERE tenant = %(tenant)s ORDER BY position DESC LIMIT 1) a
LEFT JOIN signed_heads h ON h.tenant = a.tenant AND h.chain = 'acts'
WHERE a.position > coalesce(h.position, 0)
  AND (h.hash IS NULL OR h.hash = (SELECT hash FROM acts WHERE tenant = a.tenant AND position = h.position))
ON CONFLICT (tenant, chain) DO UPDATE SET position = excluded.position, hash = excluded.hash;

-- name: tenants
SELECT tenant FROM subjects UNION SELECT tenant FROM acts UNION SELECT tenant FROM checkpoints;

-- name: at_subject_heads
-- For each head: the hash that its position has now, and the chain's last position.
SELECT (SELECT encode(hash, 'hex') FROM log WHERE subject = s.id AND position = wanted.position),
       (SELECT max(position) FROM log WHERE subject = s.id)
FROM unnest(%(chains)s::uuid[], %(positions)s::bigint[]) WITH ORDINALITY AS wanted (id, position, ordinal)
LEFT JOIN LATERAL (SELECT id FROM subjects WHERE id = wanted.id AND tenant = %(tenant)s LIMIT 1) s ON true
ORDER BY wanted.ordinal;

-- name: at_acts_head
SELECT (SELECT encode(hash, 'hex') FROM acts WHERE tenant = %(tenant)s AND position = %(position)s),
       (SELECT max(position) FROM acts WHERE tenant = %(tenant)s);
