-- Runs on users' own machines.
CREATE TABLE runs (
    attempt_id text PRIMARY KEY
);
