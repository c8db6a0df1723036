-- `POST /v1/traces`: for each text that a user's spans have held, the first call that added it. `adder` is null
-- while the text was only seen in a call's history. Both are hashes, keyed by the subject.
CREATE TABLE traced_turns (
    subject uuid NOT NULL,
    turn    bytea NOT NULL,
    adder   bytea,
    time    timestamptz NOT NULL,
    PRIMARY KEY (subject, turn)
);
