-- The review queue. Few memories are ever in it, so other writes do not pay for these.
CREATE INDEX memories_held ON memories (created_at, id) WHERE status IN ('pending', 'quarantined');
CREATE INDEX memories_held_by_subject ON memories (subject, seq) WHERE status IN ('pending', 'quarantined');
