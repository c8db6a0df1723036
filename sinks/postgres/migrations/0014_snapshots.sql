-- A large subject's search table as it stood at `seq`, so that a first recall need not unseal every memory.
-- It is a cache. It has hashes of the memories' terms, so whatever redacts one of them removes the row.
CREATE TABLE snapshots (
    subject uuid PRIMARY KEY,
    claim   uuid NOT NULL,                    -- of the worker that may write the next one
    format  text,
    seq     bigint,
    sealed  bytea
);

-- Ciphertext does not compress.
ALTER TABLE snapshots ALTER sealed SET STORAGE EXTERNAL;
