-- The keyed hashes of the ids in a record that was refused for its API key, so that their outcome is `rejected`.
-- They stay out of the log, where they would use the ids up: a resend under a valid key must still count.
ALTER TABLE dead_letters ADD COLUMN refused_events bytea[];

CREATE INDEX dead_letters_by_event ON dead_letters USING gin (refused_events);
