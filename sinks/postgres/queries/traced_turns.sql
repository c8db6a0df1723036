-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('traces/' || id, 0)) FROM unnest(%s::text[]) id;

-- name: read
SELECT subject, turn, adder, time
FROM unnest(%s::uuid[], %s::bytea[]) wanted (subject, turn) JOIN traced_turns USING (subject, turn);

-- name: write
INSERT INTO traced_turns
SELECT * FROM unnest(%s::uuid[], %s::bytea[], %s::bytea[], %s::timestamptz[]) given (subject, turn, adder, time)
WHERE NOT EXISTS (SELECT FROM subjects WHERE id = given.subject AND fenced_at IS NOT NULL)
ON CONFLICT (subject, turn) DO UPDATE SET adder = excluded.adder, time = excluded.time;
