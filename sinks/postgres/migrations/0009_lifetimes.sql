-- When a subject's memories are next checked against the lifetimes of the policy, by the tenant's clock. It is
-- due for every stored subject, whose records may carry a stamped default, and for each new one, which may be
-- an import of such records.
ALTER TABLE upkeep ADD COLUMN lifetimes_at timestamptz DEFAULT 'epoch';

INSERT INTO upkeep (subject, tenant) SELECT id, tenant FROM subjects WHERE fenced_at IS NULL
ON CONFLICT DO NOTHING;
UPDATE upkeep SET sweep_at = 'epoch';

CREATE FUNCTION lifetimes_of(policy json) RETURNS text LANGUAGE sql IMMUTABLE
RETURN json_build_array(policy #> '{perception,lifetimes}', policy #> '{perception,types}',
                        policy #> '{perception,plain_turns}', policy #> '{upkeep,costs,brief_ttl}')::text;

-- A new policy is applied to what is stored, once every process's copy of the old one has run out.
CREATE OR REPLACE FUNCTION reschedule_upkeep() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    soon timestamptz := now() + NEW.clock_lead + '0.6 s';
    lifetimes boolean := lifetimes_of(NEW.policy) <> lifetimes_of(OLD.policy);
BEGIN
    IF lifetimes OR (NEW.policy -> 'upkeep')::text IS DISTINCT FROM (OLD.policy -> 'upkeep')::text THEN
        UPDATE upkeep SET sweep_at = soon, age_at = soon, survey_at = soon, stamp = stamp + 1,
                          lifetimes_at = CASE WHEN lifetimes THEN soon ELSE lifetimes_at END
        WHERE subject IN (SELECT subject FROM upkeep WHERE tenant = NEW.tenant ORDER BY subject FOR UPDATE);
    END IF;
    RETURN NULL;
END $$;
