-- Subjects from which a deletion took content. Milvus Lite keeps a deleted vector in its files until the
-- subject's partition is written again, so the Milvus sink does that once for each day's deletions.
CREATE TABLE milvus_rewrites (
    subject  uuid PRIMARY KEY,
    position bigint NOT NULL,                 -- in the log, of the last such deletion
    due_at   timestamptz NOT NULL
);

CREATE INDEX milvus_rewrites_due ON milvus_rewrites (due_at);

-- Earlier deletions, spread over the next hours.
INSERT INTO milvus_rewrites
SELECT id, log_position, now() + random() * interval '12 hours' FROM subjects
WHERE fenced_at IS NULL AND id IN (SELECT subject FROM memories WHERE status = 'deleted');
