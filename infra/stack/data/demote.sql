-- Run as `mnemolog`, in its database. It may be repeated.
-- initdb's first role cannot stop being a superuser. So that role is renamed to `postgres`, and a new, plain
-- `mnemolog` takes over what it owned. It is one transaction.
DO $$
DECLARE
    object text;
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = 'mnemolog') THEN
        ALTER ROLE mnemolog PASSWORD '{password}';
        RETURN;
    END IF;
    -- No session may rename its own role.
    CREATE ROLE renamer SUPERUSER;
    SET SESSION AUTHORIZATION renamer;
    ALTER ROLE mnemolog RENAME TO postgres;
    SET SESSION AUTHORIZATION postgres;
    DROP ROLE renamer;
    ALTER ROLE postgres PASSWORD '{superuser_password}';
    CREATE ROLE mnemolog LOGIN REPLICATION PASSWORD '{password}';
    -- REASSIGN OWNED refuses the first role. Indexes, and the sequences of columns, follow their tables.
    FOR object IN
        SELECT 'TABLE ' || oid::regclass FROM pg_class c
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'm', 'S')
          AND NOT (relkind = 'S' AND EXISTS (
              SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('a', 'i')))
        UNION ALL SELECT 'ROUTINE ' || oid::regprocedure FROM pg_proc WHERE pronamespace = 'public'::regnamespace
        UNION ALL SELECT 'PUBLICATION ' || quote_ident(pubname) FROM pg_publication
        UNION ALL VALUES ('SCHEMA public'), ('DATABASE mnemolog')
    LOOP
        EXECUTE 'ALTER ' || object || ' OWNER TO mnemolog';
    END LOOP;
    -- A session that began earlier is still a superuser's.
    PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = 'postgres' AND client_port IS NOT NULL AND pid <> pg_backend_pid();
END $$;
