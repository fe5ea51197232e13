-- Who changed what. A row is written before its request is passed on, and gets its outcome afterwards.
CREATE TABLE audit (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    team text,
    "user" text,
    operator boolean NOT NULL,
    token_id text,
    task_id text,
    attempt_id text,
    cluster text,
    via text NOT NULL,
    address text,
    action text NOT NULL,
    record text,
    details jsonb NOT NULL,
    outcome text NOT NULL,
    status smallint
) WITH (fillfactor = 85);
CREATE INDEX audit_by_team ON audit (team, position);
CREATE INDEX audit_by_time ON audit (at);
