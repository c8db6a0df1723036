-- name: read
SELECT seq, sealed FROM snapshots
WHERE subject = %(subject)s AND format = %(format)s
  AND (SELECT fenced_at FROM subjects WHERE id = %(subject)s) IS NULL;

-- name: seq
SELECT seq FROM snapshots WHERE subject = %s AND format = %s;

-- name: claim
-- The lock waits for a deletion that is under way. One that begins later finds the row, and removes it.
INSERT INTO snapshots (subject, claim)
SELECT id, %(claim)s FROM subjects WHERE id = %(subject)s AND fenced_at IS NULL FOR SHARE
ON CONFLICT (subject) DO UPDATE SET claim = excluded.claim;

-- name: save
UPDATE snapshots SET format = %(format)s, seq = %(seq)s, sealed = %(sealed)b
WHERE subject = %(subject)s AND claim = %(claim)s;

-- name: large_subjects
SELECT id FROM subjects WHERE last_number >= %s AND fenced_at IS NULL;
