-- A task that has sent a batch. Ids are chosen by callers, so one is a task's only together with its team.
CREATE TABLE tasks (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    team text NOT NULL,
    id text COLLATE "C" NOT NULL,
    console_lines bigint NOT NULL DEFAULT 0,
    console_bytes bigint NOT NULL DEFAULT 0,
    metric_count int NOT NULL DEFAULT 0,      -- series and single values
    overflowed boolean NOT NULL DEFAULT false, -- its console has been told that it has too many of them
    summary_due boolean NOT NULL DEFAULT false,
    reported_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (team, id)
);
CREATE INDEX tasks_to_summarize ON tasks (key) WHERE summary_due;

CREATE SEQUENCE summary_versions;

-- A shipper sends its batches in order, so the highest number stored tells every repeat.
CREATE TABLE sources (
    task bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    attempt int NOT NULL,
    source text NOT NULL,
    number bigint NOT NULL,
    PRIMARY KEY (task, attempt, source)
);

-- The attempts that took up a checkpoint, and its step.
CREATE TABLE resumptions (
    task bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    attempt int NOT NULL,
    step bigint NOT NULL,
    PRIMARY KEY (task, attempt)
);

CREATE TABLE series (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    title text NOT NULL,
    name text NOT NULL,
    points bigint NOT NULL DEFAULT 0,
    end_step bigint,                      -- the highest of any attempt
    last_attempt int NOT NULL DEFAULT 0,
    last_step bigint NOT NULL DEFAULT 0,
    last float8 NOT NULL DEFAULT 'NaN',
    low float8,                           -- null while every value is NaN, as is high
    high float8,
    loose_from bigint,                    -- where the small chunks at its end begin
    loose_chunks int NOT NULL DEFAULT 0,
    starts jsonb NOT NULL DEFAULT '[]',   -- a Start of starts.py for each attempt that reported it
    UNIQUE (task, title, name)
);

-- A series' chunks do not overlap, and their steps rise. Each column is packed as points.py says.
CREATE TABLE chunks (
    series bigint NOT NULL REFERENCES series ON DELETE CASCADE,
    first_step bigint NOT NULL,
    last_step bigint NOT NULL,
    low float8,
    high float8,
    points int NOT NULL,
    sketch bytea NOT NULL,  -- this and the next are as thinning.py says
    outline bytea NOT NULL,
    steps bytea NOT NULL,
    figures bytea NOT NULL,
    times bytea NOT NULL,
    attempts bytea NOT NULL,
    PRIMARY KEY (series, last_step)
);
ALTER TABLE chunks ALTER figures SET STORAGE EXTERNAL, ALTER sketch SET STORAGE PLAIN,
    ALTER outline SET STORAGE PLAIN;

CREATE TABLE single_values (
    task bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    name text NOT NULL,
    attempt int NOT NULL,
    time bigint NOT NULL,
    value float8 NOT NULL,
    PRIMARY KEY (task, name)
);

-- Runs of lines, with an element of each array for each line.
CREATE TABLE console (
    task bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    last_line bigint NOT NULL,
    last_byte bigint NOT NULL,
    bytes int NOT NULL,
    attempt int NOT NULL,
    node int NOT NULL,
    times bigint[] NOT NULL,
    streams text[] NOT NULL,
    texts text[] NOT NULL,
    ends text[] NOT NULL,
    PRIMARY KEY (task, last_line)
);
