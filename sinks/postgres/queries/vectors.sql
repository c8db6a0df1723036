-- name: spaces
SELECT id, model, url, width, active FROM spaces ORDER BY NOT active, id;

-- name: add_space
-- The first space is the active one.
INSERT INTO spaces (model, url, width, active) VALUES (%s, %s, %s, NOT EXISTS (SELECT FROM spaces))
ON CONFLICT (model) DO UPDATE SET url = excluded.url;

-- name: activate_space
UPDATE spaces SET active = (id = %s);

-- name: drop_space
WITH gone AS (DELETE FROM vectors WHERE space = %(space)s),
     unqueued AS (DELETE FROM embed_queue WHERE space = %(space)s),
     forgotten AS (DELETE FROM cursors WHERE follower IN ('embed/' || %(space)s, 'milvus/' || %(space)s))
DELETE FROM spaces WHERE id = %(space)s;

-- name: unembedded
SELECT wanted.id, m.id, m.version, m.sealed, m.seq, m.text_hash
FROM unnest(%(subjects)s::uuid[], %(after)s::bigint[]) AS wanted (id, after),
     LATERAL (SELECT * FROM memories m
              WHERE m.subject = wanted.id AND m.seq > wanted.after AND m.text_hash IS NOT NULL
                AND m.text_hash IS DISTINCT FROM
                    (SELECT text_hash FROM vectors
                     WHERE subject = wanted.id AND space = %(space)s AND number = m.number AND NOT unread)
              ORDER BY m.seq LIMIT %(limit)s) m
ORDER BY m.seq;

-- name: store
-- A vector is stored only if its text is still the memory's, and its space is still there.
INSERT INTO vectors (subject, space, number, seq, text_hash, sealed)
SELECT new.subject, %(space)s, new.number, new.seq, new.text_hash, new.sealed
FROM unnest(%(subjects)s::uuid[], %(numbers)s::integer[], %(seqs)s::bigint[], %(hashes)s::bytea[],
            %(sealed)b::bytea[]) AS new (subject, number, seq, text_hash, sealed)
WHERE new.text_hash = (SELECT text_hash FROM memories WHERE subject = new.subject AND number = new.number)
  AND EXISTS (SELECT FROM spaces WHERE id = %(space)s)
ON CONFLICT (subject, space, number) DO UPDATE
SET seq = excluded.seq, text_hash = excluded.text_hash, sealed = excluded.sealed, unread = false;

-- name: resend
-- A new seq makes the Milvus sink write the row again.
UPDATE vectors v SET seq = %(seq)s + wanted.ordinal
FROM unnest(%(numbers)s::integer[]) WITH ORDINALITY AS wanted (number, ordinal)
WHERE v.subject = %(subject)s AND v.space = %(space)s AND v.number = wanted.number;

-- name: changed
-- Each subject's memories whose record or vector changed after a seq. `vector` is null unless it is current.
SELECT wanted.id, t.seq, t.number, m.id, m.version, m.seq,
       CASE WHEN v.text_hash = m.text_hash THEN m.sealed END,
       CASE WHEN v.text_hash = m.text_hash THEN v.sealed END,
       v.number IS NOT NULL OR m.status = 'deleted'
FROM unnest(%(subjects)s::uuid[], %(after)s::bigint[]) AS wanted (id, after)
CROSS JOIN LATERAL (
    (SELECT number, seq FROM memories WHERE subject = wanted.id AND seq > wanted.after ORDER BY seq LIMIT %(limit)s)
    UNION ALL
    (SELECT number, seq FROM vectors
     WHERE subject = wanted.id AND space = %(space)s AND seq > wanted.after ORDER BY seq LIMIT %(limit)s)
    ORDER BY seq LIMIT %(limit)s) t
CROSS JOIN LATERAL (SELECT * FROM memories WHERE subject = wanted.id AND number = t.number LIMIT 1) m
LEFT JOIN LATERAL (SELECT * FROM vectors
                   WHERE subject = wanted.id AND space = %(space)s AND number = t.number LIMIT 1) v ON true
ORDER BY t.seq;

-- name: pending
-- Memories that one of the two followers has yet to deal with, in any space. The count stops at
-- 100,000 for each subject and space.
SELECT coalesce(sum(behind.count), 0)::bigint
FROM subjects s CROSS JOIN spaces p
LEFT JOIN cursors e ON e.subject = s.id AND e.follower = 'embed/' || p.id
LEFT JOIN cursors m ON m.subject = s.id AND m.follower = 'milvus/' || p.id
CROSS JOIN LATERAL (
    SELECT count(*) FROM (
        SELECT number FROM memories WHERE subject = s.id AND seq > least(coalesce(e.seq, 0), coalesce(m.seq, 0))
        UNION SELECT number FROM vectors WHERE subject = s.id AND space = p.id AND seq > coalesce(m.seq, 0)
        LIMIT 100000) numbers
) behind
WHERE s.fenced_at IS NULL AND (coalesce(e.seq, 0) < s.memory_seq OR coalesce(m.seq, 0) < s.seq);

-- name: any_memory
SELECT NOT EXISTS (SELECT FROM spaces) AND EXISTS (SELECT FROM memories);

-- name: live_subjects
SELECT count(*) FROM subjects WHERE fenced_at IS NULL;
