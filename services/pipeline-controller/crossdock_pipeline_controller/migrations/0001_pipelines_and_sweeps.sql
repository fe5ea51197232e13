-- A run's steps, trials and waiters change only under the lock of the run's row.
-- Each `record` is a model in a records.py; the other columns are there to find it by.
-- What users stated is `json`, since `jsonb` would lose the order of keys and turn 1e20 into a whole number.

CREATE TABLE pipelines (
    id text COLLATE "C" PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    team text NOT NULL,
    record jsonb NOT NULL,
    parameters json NOT NULL,
    definition json NOT NULL
);
CREATE INDEX pipelines_by_team ON pipelines (team, position);

CREATE TABLE steps (
    pipeline_id text COLLATE "C" REFERENCES pipelines ON DELETE CASCADE,
    name text COLLATE "C",
    position bigint GENERATED ALWAYS AS IDENTITY,
    -- The pipeline's, when the step last changed.
    version int NOT NULL,
    -- How many of its parents have yet to succeed.
    unmet int NOT NULL CHECK (unmet >= 0),
    -- It is to be started, or is waiting for its endpoint.
    due boolean NOT NULL,
    -- The task or endpoint whose news it waits for.
    watching text COLLATE "C",
    -- Of its inputs, once it has succeeded.
    fingerprint text COLLATE "C",
    record jsonb NOT NULL,
    definition json NOT NULL,
    PRIMARY KEY (pipeline_id, name)
);
CREATE INDEX steps_due ON steps (pipeline_id, position) WHERE due;
CREATE INDEX steps_by_version ON steps (pipeline_id, version);
CREATE INDEX steps_watching ON steps (watching) WHERE watching IS NOT NULL;
CREATE INDEX steps_to_reuse ON steps (fingerprint, position) WHERE fingerprint IS NOT NULL;

CREATE TABLE sweeps (
    id text COLLATE "C" PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    team text NOT NULL,
    record jsonb NOT NULL,
    definition json NOT NULL
);
CREATE INDEX sweeps_by_team ON sweeps (team, position);

CREATE TABLE trials (
    sweep_id text COLLATE "C" REFERENCES sweeps ON DELETE CASCADE,
    number int,
    version int NOT NULL,
    live boolean NOT NULL,
    watching text COLLATE "C",
    record json NOT NULL,
    curve json,
    PRIMARY KEY (sweep_id, number)
);
CREATE INDEX trials_live ON trials (sweep_id) WHERE live;
CREATE INDEX trials_watching ON trials (watching) WHERE watching IS NOT NULL;

-- The stated fields of a run's base tasks, as they were when it started.
CREATE TABLE bases (
    run_id text COLLATE "C",
    task_id text COLLATE "C",
    spec json NOT NULL,
    PRIMARY KEY (run_id, task_id)
);

-- Tasks that are paused until a run ends.
CREATE TABLE waiters (
    run_id text COLLATE "C",
    task_id text COLLATE "C",
    PRIMARY KEY (run_id, task_id)
);

-- Runs that have something to do. `stamp` changes with each request, so that one made during a review is kept.
CREATE SEQUENCE review_stamps;
CREATE TABLE reviews (
    kind text,
    run_id text COLLATE "C",
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    stamp bigint NOT NULL DEFAULT nextval('review_stamps'),
    PRIMARY KEY (kind, run_id)
);
