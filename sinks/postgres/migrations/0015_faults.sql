-- What a worker says of itself while it fails or is late. A row lapses unless its worker renews it.
CREATE TABLE worker_faults (
    worker    uuid PRIMARY KEY,
    processor text NOT NULL,
    detail    text NOT NULL,
    until     timestamptz NOT NULL
);

-- Subjects whose answers are worse than they should be.
CREATE TABLE subject_faults (
    cause   text NOT NULL CHECK (cause IN ('damaged', 'refill')),
    subject uuid NOT NULL,
    seq     bigint NOT NULL,                  -- a refill is over once the Milvus sink has come this far
    PRIMARY KEY (cause, subject)
);
