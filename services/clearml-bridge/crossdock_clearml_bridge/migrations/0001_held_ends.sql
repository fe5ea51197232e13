-- Ends of runs on users' own machines that the scheduler has yet to be told of.
CREATE TABLE held_ends (
    task_id text COLLATE "C" PRIMARY KEY,
    team text NOT NULL,
    attempt_id text NOT NULL,
    outcome text NOT NULL CHECK (outcome IN ('completed', 'aborted')),
    -- The attempt's own token, which changes no record once the end has been passed on.
    sealed_token bytea NOT NULL,
    -- A hash of the login that sent it.
    sender bytea NOT NULL,
    held_at timestamptz NOT NULL DEFAULT now()
);
