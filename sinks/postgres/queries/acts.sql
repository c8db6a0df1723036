-- name: lock
SELECT pg_advisory_xact_lock(hashtext('mnemolog acts'), hashtext(%s));

-- name: last
SELECT position, hash FROM acts WHERE tenant = %s ORDER BY position DESC LIMIT 1;

-- name: add
INSERT INTO acts VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s);

-- name: page
SELECT * FROM acts WHERE tenant = %s AND position > %s ORDER BY position LIMIT %s;

-- name: of_action
SELECT * FROM acts WHERE tenant = %s AND action = %s AND time <= %s ORDER BY position;
