-- The sealed record of a dead letter that is still to be retried, copied here before it leaves the events topic.
ALTER TABLE dead_letters ADD COLUMN record bytea;
